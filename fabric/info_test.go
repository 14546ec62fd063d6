package fabric_test

import (
	"testing"

	"github.com/go-ofi/gofabric/fabric"
)

// In C it is common to change an fi_info before opening it.
func TestAnInfoCannotClaimMoreThanItsProviderHas(t *testing.T) {
	find := func(provider string, kind fabric.EndpointType) fabric.Info {
		return must(fabric.GetInfo(t.Context(), fabric.Hints{Provider: provider, Type: kind, Source: "127.0.0.1"}))[0]
	}
	for says, change := range map[string]func(*fabric.Info){
		"Info.InjectSize":     func(i *fabric.Info) { i.InjectSize++ },
		"Info.MaxPieces":      func(i *fabric.Info) { i.MaxPieces++ },
		"Info.MaxPrivateData": func(i *fabric.Info) { i.MaxPrivateData++ },
		"Info.MaxAtomicSize":  func(i *fabric.Info) { i.MaxAtomicSize++ },
		"Info.RemoteDataSize": func(i *fabric.Info) { i.RemoteDataSize++ },
		"Info.MaxMsgSize":     func(i *fabric.Info) { *i = find("udp", fabric.DGRAM); i.MaxMsgSize++ },
		"TLS":                 func(i *fabric.Info) { *i = find("udp", fabric.DGRAM); i.Caps |= fabric.CapTLS },
		"no DGRAM endpoints":  func(i *fabric.Info) { i.Type = fabric.DGRAM },
	} {
		info := find("tcp", fabric.RDM)
		change(&info)
		_, err := fabric.OpenFabric(info)
		wantInvalid(t, err, says)
	}
	modest := find("tcp", fabric.RDM)
	modest.Type, modest.InjectSize, modest.Caps = fabric.MSG, 1, fabric.CapMsg
	if _, err := fabric.OpenFabric(modest); err != nil {
		t.Errorf("an Info that claims less gave %v", err)
	}
}
