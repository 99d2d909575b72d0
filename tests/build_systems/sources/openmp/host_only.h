#define ADDED 0
