# Make's built-in rule compiles.
CXXFLAGS = -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu
CPPFLAGS = -Xarch_device -DON_DEVICE -MMD -MP

app: main.o region.o
	$(CXX) $(CXXFLAGS) $^ -o $@

-include main.d region.d
