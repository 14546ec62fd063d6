//go:build verbs && cgo && linux

package verbs

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/providers/verbs/internal/rdma"
)

var (
	errFlushed = errors.New("the queue pair has stopped")
	errRemoved = errors.New("the RDMA device was removed, or has failed; see dmesg, and open a new domain once it is back")
	errSilent  = errors.New("the peer's adapter does not answer")
)

// weight ranks the causes of one failure: a hang-up explains a flush or a silence, and anything else
// explains a hang-up.
func weight(cause error) int {
	return -slices.IndexFunc([]error{io.EOF, errSilent, errFlushed}, func(vague error) bool { return errors.Is(cause, vague) })
}

// completionFailure puts the status of a work completion in words.
func completionFailure(status rdma.Status, vendorCode uint32) error {
	return fmt.Errorf("%w (%v, vendor code %#x)", explain(status), status, vendorCode)
}

func explain(status rdma.Status) error {
	switch status {
	case rdma.Flushed:
		return fmt.Errorf("%w: the peer hung up, or one end refused the other's access to its memory", errFlushed)
	case rdma.RemoteAccess:
		return fault.New(fault.ErrAccess, "the peer's adapter knows no region that allows this, and has ended the connection; "+
			"keep a region open until peers are done with it")
	case rdma.RetriesExceeded, rdma.ResponseTimeout:
		return fmt.Errorf("%w: its process or host has gone, or packets are lost; check the link, the MTU at both ends, "+
			"and on RoCE that UDP port 4791 gets through", errSilent)
	case rdma.ReceiverNotReady:
		return errors.New("the peer had no receive buffer and its adapter gave up; set " + sharedSetting.Name + "=0 there")
	case rdma.LocalProtection, rdma.LocalAccess:
		return errors.New("the adapter could not reach a local buffer; keep its region open and mapped until the operation completes")
	case rdma.LocalLength, rdma.RemoteInvalid, rdma.BadResponse:
		return errors.New("the two adapters disagree on a request; check that both ends run the same gofabric and have the same MTU")
	case rdma.RemoteOperation, rdma.RemoteAbort:
		return errors.New("the peer's adapter could not carry out a request; see dmesg on its host")
	case rdma.LocalOperation:
		return errors.New("the adapter refused a request; try " + inlineSetting.Name + "=0, and see dmesg")
	case rdma.Fatal, rdma.General:
		return errors.New("the adapter has failed; see dmesg, and reset it or reload its driver")
	default:
		return errors.New("the adapter reports a failure that a reliable connection should never meet; see dmesg")
	}
}

// noListener is InfiniBand's reason "invalid service ID".
const noListener = 8

// eventFailure puts in words an event of the connection manager that ends a dial or a link.
func eventFailure(e rdma.Event) error {
	detail := "status " + strconv.Itoa(e.Status)
	if e.Status < 0 {
		detail = syscall.Errno(-e.Status).Error()
	}
	switch e.Kind {
	case rdma.Disconnected:
		return io.EOF
	case rdma.AddressError:
		return fmt.Errorf("the address does not answer on this RDMA port (%s); check that ping reaches it through that interface", detail)
	case rdma.RouteError:
		return fmt.Errorf("there is no RDMA route to it (%s); on InfiniBand, check that a subnet manager runs", detail)
	case rdma.Unreachable:
		return fmt.Errorf("%w (%s): check that the address is on an RDMA port of the same kind", errSilent, detail)
	case rdma.Rejected:
		// iWARP gives an errno, and irdma that of the reset which answers its SYN.
		if e.Status == noListener || e.Status == -int(syscall.ECONNREFUSED) || e.Status == -int(syscall.ECONNRESET) {
			return fmt.Errorf("%w: no verbs endpoint listens there", syscall.ECONNREFUSED)
		}
		return fmt.Errorf("%w: the peer gave up the handshake (%s), or is not a gofabric verbs endpoint", syscall.ECONNRESET, detail)
	case rdma.ConnectError:
		if e.Status == -1 { // librdmacm's own result, and no errno
			detail = "the queue pair could not be started"
		}
		return fmt.Errorf("%w: the handshake broke off (%s); the peer may have given up waiting, or else see dmesg at both ends",
			syscall.ECONNABORTED, detail)
	case rdma.DeviceRemoved:
		return errRemoved
	default:
		return fmt.Errorf("the connection failed with %v (%s); see dmesg at both ends", e.Kind, detail)
	}
}

// pinFailure explains the failure of a step that locks about size bytes in memory. An adapter that has
// run out of queues or keys gives the same errno as the memlock limit does.
func pinFailure(step string, size int, err error) error {
	if !errors.Is(err, syscall.ENOMEM) && !errors.Is(err, syscall.EPERM) && !errors.Is(err, syscall.EAGAIN) {
		return fmt.Errorf("%s (%d bytes): %w", step, size, err)
	}
	const slackKiB = 512 // a driver rounds its queues up
	var limit unix.Rlimit
	more := (size + 1023) >> 10
	needed := pinnedKiB() + more
	if unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) != nil || uint64(needed+slackKiB) <= limit.Cur>>10 {
		return fmt.Errorf("%s (%d bytes): %w: the memlock limit allows it, so the adapter or the host has run out; "+
			"compare `rdma resource` with `ibv_devinfo -v`, and use fewer connections or regions", step, size, err)
	}
	return fmt.Errorf("%s: %w: the memlock limit is %d KiB, and this needs %d KiB (%d KiB more than is locked now); raise it with "+
		"ulimit -l unlimited, LimitMEMLOCK=infinity in systemd, or --ulimit memlock=-1 in Docker",
		step, err, limit.Cur>>10, needed, more)
}

// pinnedKiB is what counts against the memlock limit for RDMA.
func pinnedKiB() (n int) {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "VmPin:")
	_, _ = fmt.Sscan(rest, &n)
	return n
}
