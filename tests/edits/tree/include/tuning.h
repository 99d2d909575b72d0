#define TUNING $tuning:3|5|7$
