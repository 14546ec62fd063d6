package stress

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/go-ofi/gofabric/internal/testenv/child"
	"github.com/go-ofi/gofabric/internal/testenv/netns"
)

const aloneVariable = "GOFABRIC_STRESS_ALONE"

// alone runs the rest of a test in a process of its own, on a host with a name of its own, which prepare sets up.
// It reports whether this is that process.
func alone(t *testing.T, prepare func(h *netns.Host)) bool {
	if os.Getenv(aloneVariable) == t.Name() {
		return true
	}
	t.Parallel()
	h := netns.NewHost(t)
	if prepare != nil {
		prepare(h)
	}
	env := []string{aloneVariable + "=" + t.Name(), "FI_PROVIDER=", "FI_TCP_IFACE="}
	only := "^" + strings.ReplaceAll(t.Name(), "/", "$/^") + "$"
	stdout, stderr, err := child.New(t, env, h.Inside("unshare", "--uts", child.Self(t), "-test.v", "-test.run", only)...).Start().Wait()
	if err != nil || !strings.Contains(stdout, "--- PASS: "+t.Name()) {
		t.Errorf("%v:\n%s%s", err, stdout, stderr)
	}
	return false
}

func shell(t *testing.T, script string) {
	t.Helper()
	if out, err := exec.CommandContext(t.Context(), "sh", "-ec", script).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", script, err, out)
	}
}

// nameServer answers all the look-ups of a process that is alone, from memory.
type nameServer struct {
	mu      sync.Mutex
	hosts   map[string][]string
	broken  bool
	queries int
}

func newNameServer() *nameServer {
	s := &nameServer{hosts: make(map[string][]string)}
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go s.serve(server)
		return client, nil
	}}
	return s
}

func (s *nameServer) locked(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *nameServer) set(host string, addresses ...string) {
	s.locked(func() { s.hosts[host+"."] = addresses })
}

// awaitQueries returns once a look-up has been answered from what s says now.
func (s *nameServer) awaitQueries(t *testing.T) {
	s.locked(func() { s.queries = 0 })
	eventually(t, "the name is looked up", func() (asked bool) {
		s.locked(func() { asked = s.queries > 0 })
		return asked
	})
}

func (s *nameServer) serve(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	var size uint16
	var m dnsmessage.Message
	if binary.Read(conn, binary.BigEndian, &size) != nil {
		return
	}
	query := make([]byte, size)
	if _, err := io.ReadFull(conn, query); err != nil || m.Unpack(query) != nil {
		return
	}
	q := m.Questions[0]
	m.Response, m.Authoritative, m.Additionals = true, true, nil
	s.locked(func() {
		addresses := s.hosts[strings.ToLower(q.Name.String())]
		switch {
		case s.broken:
			m.RCode = dnsmessage.RCodeServerFailure
		case len(addresses) == 0:
			m.RCode = dnsmessage.RCodeNameError
		case q.Type == dnsmessage.TypeA:
			for _, a := range addresses {
				m.Answers = append(m.Answers, dnsmessage.Resource{
					Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}, Body: &dnsmessage.AResource{A: netip.MustParseAddr(a).As4()},
				})
			}
		}
		if q.Type == dnsmessage.TypeA {
			s.queries++
		}
	})
	if answer, err := m.Pack(); err == nil {
		_, _ = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(answer))), answer...))
	}
}
