package rpc

import (
	"bytes"
	"testing"

	"github.com/go-ofi/gofabric/fabric"
)

func FuzzMessages(f *testing.F) {
	f.Add(header{timeout: 5, send: loan{9, &fabric.Remote{Key: 1, Len: 9}}}.append(nil, "get"))
	f.Add(Config{}.limits().hello())
	f.Add(append(appendNumbers(nil, 2), "abc"...))
	f.Add(append(appendNumbers(nil, 3), "abc"...))
	f.Add(appendNumbers(nil, -1))
	f.Fuzz(func(t *testing.T, message []byte) {
		if h, _, _, ok := parseRequest(message); ok && min(h.send.size, h.recv.size, int64(h.timeout)) < 0 {
			t.Errorf("the header %+v was accepted", h)
		}
		if l, ok := parseHello(message); ok && !bytes.HasPrefix(message, l.hello()) {
			t.Errorf("the limits %+v are not those that were sent", l)
		}
		_ = parseError(message).Error()

		memory := make([]byte, 8)
		l := lent{recv: join([][]byte{memory[:1], nil, memory[1:5]})}
		want := make([]byte, 8)
		if l.serve(t.Context(), nil, kindPush, message) == nil {
			copy(want[le.Uint64(message):5], message[8:])
		}
		if !bytes.Equal(memory, want) {
			t.Errorf("the push has left %q, want %q", memory, want)
		}
	})
}
