// Package cuda lets endpoints send from and receive into the memory of NVIDIA GPUs.
//
// Get a [Memory] from [Device.Alloc], or from another library with [Wrap], and pass it to
// [fabric.Domain.RegisterDevice]. Transfers go through pinned host memory; there is no GPUDirect.
//
// It needs Linux on amd64 or arm64, cgo, and a driver for CUDA 11.0 or later, which it loads when it is first used.
// It needs no toolkit. It builds everywhere, and where it cannot work its errors match [ErrUnavailable].
//
// This package has never run on a GPU. Its tests pass on a stand-in for the driver that enforces the documented
// rules, and they also use a GPU where they find one.
//
// # Ordering with kernels
//
// Copies run in streams of their own, which wait for no other, not even the default stream. So synchronise the stream
// that produced the data before you post a send or let a peer read it. Do the same for a stream that still uses the
// memory, or that allocated it, before you receive into it. Once a receive has completed, any stream sees its bytes.
//
// # Goroutines
//
// Any goroutine may call anything, several at once. No call changes its thread's current context, except that
// [Device.Do] sets it for the calls that you make yourself.
package cuda
