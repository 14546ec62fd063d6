//go:build linux

package shm

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/wire"
	"github.com/go-ofi/gofabric/providers/shm/internal/cma"
	"github.com/go-ofi/gofabric/providers/shm/internal/ring"
)

var sampleGreeting = greeting{wire.Handshake{Type: driver.MSG, Data: []byte("d")}, verbAccept, cma.Pass{Addr: 1, Nonce: 2}, 3}

// These are the same in every version, so that unlike ones meet and can say so.
func TestSocketNamesAndTheVersionsPlace(t *testing.T) {
	if packet := sampleGreeting.encode(); !bytes.HasPrefix(packet, []byte{'G', 'O', 'F', 'S', 'H', 'M', wire.Version, 0}) {
		t.Errorf("a greeting starts with %q", packet[:8])
	}
	if word, port := (address{word: "a"}).socketName(), (address{port: 80}).socketName(); word != "gofabric-shm-name-a" || port != "gofabric-shm-port-80" {
		t.Errorf("the sockets' names have changed to %s and %s", word, port)
	}
}

func TestWhatIsEncodedIsParsed(t *testing.T) {
	back, err := parseGreeting(sampleGreeting.encode())
	if diff := cmp.Diff(sampleGreeting, back, cmp.AllowUnexported(greeting{})); diff != "" || err != nil {
		t.Error(diff, err)
	}
	n := notice{noticeRegion, driver.RemoteWrite, regionID{handle: 1, key: 2}, 3}
	if back, err := parseNotice(n.append(nil)); back != n || err != nil {
		t.Error(back, err)
	}
	if l := (loan{1, 2, 3, 4, 5}); parseLoan(l.append(nil)) != l {
		t.Error(parseLoan(l.append(nil)))
	}
}

func TestWordsThatChangeApartLieApart(t *testing.T) {
	layout := reflect.TypeFor[side]()
	for _, name := range []string{"out", "push", "assist", "writing"} {
		if field, ok := layout.FieldByName(name); !ok || field.Offset%ring.Align != 0 {
			t.Errorf("%s is at %d", name, field.Offset)
		}
	}
	if layout.Size() > sideLen {
		t.Errorf("a side takes %d bytes", layout.Size())
	}
}
