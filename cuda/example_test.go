package cuda_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-ofi/gofabric/cuda"
	"github.com/go-ofi/gofabric/fabric"
	_ "github.com/go-ofi/gofabric/providers/all"
)

// This receives one message into the first GPU.
func Example() {
	receive := func(ctx context.Context) (err error) {
		also := func(release func() error) { err = errors.Join(err, release()) }
		gpu, err := cuda.Open(0)
		if err != nil {
			return err
		}
		defer also(gpu.Close)
		frame, err := gpu.Alloc(1 << 20)
		if err != nil {
			return err
		}
		defer also(frame.Close)

		ep, err := fabric.Open(ctx, fabric.Hints{Caps: fabric.CapMsg | fabric.CapDeviceMemory, Source: ":7000"})
		if err != nil {
			return err
		}
		defer also(ep.Close)
		region, err := ep.Domain().RegisterDevice(frame, fabric.RegionAttr{})
		if err != nil {
			return err
		}
		defer also(region.Close)

		got, err := ep.Do(ctx, &fabric.Op{Kind: fabric.OpRecv, Spans: []fabric.Span{region.Slice(0, frame.Size())}})
		if err == nil {
			fmt.Printf("a kernel can read %d bytes at %#x\n", got.Len, frame.DevicePointer())
		}
		return err
	}
	if err := receive(context.Background()); err != nil {
		fmt.Println(err)
	}
}
