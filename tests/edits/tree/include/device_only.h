#define PASS_SCALE $device header:1|2|3$
$!device error:|#error broken for the device$
