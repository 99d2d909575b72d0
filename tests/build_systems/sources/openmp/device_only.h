#define EDITION 1
