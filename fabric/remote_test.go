package fabric

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
)

// storedRemote is format version 1, which every later release must read.
const storedRemote = "010f" + "0100000000000000" + "0200000000000000" + "0300000000000000" + "0400000000000000" + "ab00000000000000"

func TestRemoteFormat(t *testing.T) {
	want := Remote{Key: 1, Base: 2, Len: 3, handle: 4, addr: 0xab, access: 0xf}
	if got, err := json.Marshal(want); string(got) != `"`+storedRemote+`"` || err != nil {
		t.Errorf("marshalled as %s, %v", got, err)
	}
	for _, text := range []string{storedRemote, " " + strings.ToUpper(storedRemote) + "\r\n"} {
		var got Remote
		if err := got.UnmarshalText([]byte(text)); got != want || err != nil {
			t.Errorf("%q gave %+v, %v", text, got, err)
		}
	}
	for text, says := range map[string]string{
		"": "42 bytes, not 0", storedRemote[:20]: "42 bytes, not 10", storedRemote + "00": "not 43",
		"02" + storedRemote[2:]: "version 2, and this build reads version 1", "key=7": "not a marshalled Remote",
	} {
		got := want
		if err := got.UnmarshalText([]byte(text)); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), says) || got != want {
			t.Errorf("%q gave %+v, %v", text, got, err)
		}
	}
}

func FuzzRemote(f *testing.F) {
	f.Add([]byte(storedRemote))
	f.Fuzz(func(t *testing.T, text []byte) {
		var r Remote
		if r.UnmarshalText(text) != nil {
			return
		}
		if again, _ := r.MarshalText(); !strings.EqualFold(string(again), strings.TrimSpace(string(text))) {
			t.Fatalf("%q came back as %q", text, again)
		}
	})
}
