libwhole.so: whole.o
	$(CXX) -shared $^ -o $@

%.o: %.cu
	$(CXX) $(CXXFLAGS) -fPIC -MMD -MP -c $< -o $@

-include whole.d
