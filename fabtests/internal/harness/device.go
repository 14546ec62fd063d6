package harness

import (
	"errors"

	"github.com/go-ofi/gofabric/cuda"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/cli"
)

// With -D, a session's block of buffers is on the GPU. The one on the host mirrors it, for filling and checking, and
// its slices stand for their places on the device. Control messages are sent from the host.

// openDevice comes before any peer is waiting, since the driver can take seconds to start.
func (r *run) openDevice() (err error) {
	if r.device == "" {
		return nil
	}
	if r.gpu, err = cuda.Open(r.deviceIndex); errors.Is(err, cuda.ErrUnavailable) {
		return cli.Fail(cli.StatusUnsupported, "-D: %w", err)
	}
	return err
}

func (r *run) closeDevice() error {
	if r.gpu == nil {
		return nil
	}
	return r.gpu.Close()
}

func (s *session) allocateOnDevice(size int, attr fabric.RegionAttr) (err error) {
	if s.onDevice, err = s.gpu.Alloc(int64(size)); errors.Is(err, cuda.ErrNoMemory) {
		return cli.Fail(cli.StatusNoMemory, "%w; lower -S or -W", err)
	} else if err != nil {
		return err
	}
	s.region, err = s.domain.RegisterDevice(s.onDevice, attr)
	return err
}

// offsetOf relies on the capacity of each slice of the mirror reaching to its end.
func (s *session) offsetOf(buf []byte) int64 { return s.onDevice.Size() - int64(cap(buf)) }

// aim makes a slice of the block op's buffer.
func (s *session) aim(op *fabric.Op, buf []byte) {
	if s.onDevice == nil {
		op.Buf = buf
	} else {
		op.Spans = s.spans(op.Spans, buf)
	}
}

// spans is apart from aim so that the compiler inlines that.
func (s *session) spans(room []fabric.Span, buf []byte) []fabric.Span {
	return append(room[:0], s.region.Slice(s.offsetOf(buf), int64(len(buf))))
}

func (s *session) upload(buf []byte) (err error) {
	if s.onDevice != nil {
		_, err = s.onDevice.WriteAt(buf, s.offsetOf(buf))
	}
	return err
}

func (s *session) download(buf []byte) (err error) {
	if s.onDevice != nil {
		_, err = s.onDevice.ReadAt(buf, s.offsetOf(buf))
	}
	return err
}
