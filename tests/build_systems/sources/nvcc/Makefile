whole.o: callee.cu
	$(NVCC) -arch=sm_80 -MMD -MP -c $< -o $@

-include whole.d
