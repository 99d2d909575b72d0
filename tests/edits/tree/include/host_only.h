#define PASS_SCALE $host header:1|2|3$
$!host error:|#error broken for the host$
