package main

import (
	"context"
	"errors"

	"github.com/go-ofi/gofabric/cuda"
	"github.com/go-ofi/gofabric/examples/echo/internal/kernel"
	"github.com/go-ofi/gofabric/fabric"
)

func serveOnGPU(ctx context.Context, address string) (err error) {
	gpu, err := cuda.Open(0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, gpu.Close()) }()
	if err := gpu.Do(kernel.Load); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, gpu.Do(kernel.Unload)) }()
	return serve(ctx, address, fabric.CapMsg|fabric.CapDeviceMemory, inverter{gpu}.answer)
}

type inverter struct{ gpu *cuda.Device }

// answer receives a frame into the GPU, inverts it there, and sends it back from there.
// A server that cares for speed keeps its memory and region from frame to frame.
func (v inverter) answer(ctx context.Context, ep *fabric.Endpoint, size int64) (err error) {
	frame, err := v.gpu.Alloc(max(size, 1))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, frame.Close()) }()
	region, err := ep.Domain().RegisterDevice(frame, fabric.RegionAttr{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, region.Close()) }()

	got, err := ep.Do(ctx, &fabric.Op{Kind: fabric.OpRecv, Spans: []fabric.Span{region.Slice(0, size)}})
	if err != nil {
		return err
	}
	if err := v.gpu.Do(func() error { return kernel.Invert(frame.DevicePointer(), got.Len) }); err != nil {
		return err
	}
	_, err = ep.Do(ctx, &fabric.Op{Kind: fabric.OpSend, Spans: []fabric.Span{region.Slice(0, int64(got.Len))}})
	return err
}
