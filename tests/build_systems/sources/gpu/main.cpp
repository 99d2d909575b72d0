int launch();

// PRECOMPILED comes from a header that the build system adds.
int main(int argc, char **) { return argc > 1 ? launch() : PRECOMPILED; }
