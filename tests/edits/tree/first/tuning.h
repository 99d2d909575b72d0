#define TUNING 11
