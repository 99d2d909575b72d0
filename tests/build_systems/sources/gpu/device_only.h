__attribute__((global)) void edition_1() {}
