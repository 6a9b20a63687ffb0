// What every kernel may use. It is written in the part of C that OpenCL and CUDA share, and in
// these words, which the dialect of a driver defines:
//
//   i64, u64                    integers of 64 bits
//   HAS_F64                     defined if there is `double`
//   KERNEL(name)                begins a function that GROUP threads at a time run
//   FUNCTION                    begins one that kernels call
//   GLOBAL, SHARED              the memory of the device, and that of one group
//   ARRAY(x), AT(T, x)          declares a parameter that is an address; gives it as a GLOBAL T *
//   MEMBER, GROUP_NUMBER        the thread's number in its group, and the group's
//   BARRIER                     waits for the whole group
//   ATOMIC_MIN(address, value)  on a GLOBAL int
//   F32_OF(u32), BITS_OF_F32(f32), F64_OF(u64), BITS_OF_F64(f64)    the same bits in another type
//   HIGH_PRODUCT(a, b)          the upper half of the product of two u64
//
// Multiplications and additions are not contracted. T is the type that a kernel computes in.
