package fabric

import (
	"context"
	"strings"
	"sync"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
)

// Every operation is checked against an Info, whose fields anyone can change. So discovery notes the most that
// each provider has offered, and OpenFabric holds an Info to that.
var offers = struct {
	sync.Mutex
	most map[offerKey]Info
}{most: make(map[offerKey]Info)}

type offerKey struct {
	provider string
	kind     EndpointType
}

var limitNames = [...]string{"InjectSize", "MaxMsgSize", "MaxPrivateData", "MaxAtomicSize", "MaxPieces", "RemoteDataSize"}

func (i *Info) limits() [len(limitNames)]*int {
	return [...]*int{&i.InjectSize, &i.MaxMsgSize, &i.MaxPrivateData, &i.MaxAtomicSize, &i.MaxPieces, &i.RemoteDataSize}
}

// askProvider is p.Discover, and notes what it offers.
func askProvider(ctx context.Context, p driver.Provider, h driver.Hints) ([]driver.Info, error) {
	found, err := p.Discover(ctx, h)
	offers.Lock()
	defer offers.Unlock()
	for _, inner := range found {
		info := publicInfo(inner)
		key := offerKey{info.Provider, info.Type}
		most := offers.most[key]
		most.Caps |= info.Caps
		for i, limit := range most.limits() {
			*limit = max(*limit, *info.limits()[i])
		}
		offers.most[key] = most
	}
	return found, err
}

// checkOffered refuses an Info that claims more than p has.
func (i Info) checkOffered(p driver.Provider) error {
	if known, err := i.excess(); known && err == nil {
		return nil
	}
	// It may have been found by another process, or for another type.
	_, variant, _ := strings.Cut(i.Provider, ":")
	hints := driver.Hints{Variant: variant, Type: driver.EndpointType(i.Type), Caps: driver.Caps(i.Caps), Domain: i.Domain}
	if _, err := askProvider(context.Background(), p, hints); err != nil {
		return fault.Invalid("this Info did not come from GetInfo: %w", err)
	}
	_, err := i.excess()
	return err
}

func (i Info) excess() (known bool, err error) {
	offers.Lock()
	most, known := offers.most[offerKey{i.Provider, i.Type}]
	offers.Unlock()
	if !known {
		return false, nil
	}
	if extra := i.Caps &^ most.Caps; extra != 0 {
		return true, fault.Invalid("Info.Caps has %v, which this provider lacks; ask for it in Hints.Caps", extra)
	}
	for n, limit := range i.limits() {
		if offered := *most.limits()[n]; *limit > offered {
			return true, fault.Invalid("Info.%s is %d, and this provider has no more than %d", limitNames[n], *limit, offered)
		}
	}
	return true, nil
}
