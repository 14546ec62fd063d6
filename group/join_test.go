package group

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv/jobs"
)

func TestJoinNamesTheCulprit(t *testing.T) {
	t.Setenv("FI_PROVIDER", jobs.Providers()[0])
	for _, test := range []struct {
		name  string
		spoil func(c []Config) []Config
		kind  error
		says  string
	}{
		{"missing", func(c []Config) []Config { return slices.Delete(c, 2, 3) }, fabric.ErrUnreachable, "rank 2 of 4 is missing"},
		{"two missing", func(c []Config) []Config { return c[:2] }, context.DeadlineExceeded, "ranks 2, 3 of 4 are missing"},
		{"root missing", func(c []Config) []Config { return c[1:] }, fabric.ErrUnreachable, "rank 0 of 4 is missing"},
		{"doubled", func(c []Config) []Config { c[3].Rank = 2; return c }, fabric.ErrRejected, "rank 2 is doubled"},
		{"root doubled", func(c []Config) []Config { c[3].Rank = 0; return c }, fabric.ErrRejected, "rank 0 is doubled"},
		{"other size", func(c []Config) []Config { c[1].Size = 5; return c }, fabric.ErrRejected, "size to be 5"},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			limit := time.Minute
			if strings.Contains(test.name, "missing") {
				limit = time.Second
			}
			if jobs.Emulated() {
				limit *= 10
			}
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			defer cancel()
			_, errs := joinAll(ctx, t, test.spoil(configs(t, 4)))
			if test.kind == context.DeadlineExceeded { //nolint:errorlint // the table's own value
				errs = []error{errors.Join(errs...)}
			}
			wantAll(t, errs, test.kind, test.says)
			if test.name == "missing" {
				wantRanks(t, errs, 2)
			}
		})
	}
}

// joinInBackground is rank 0 of a job of the size.
func joinInBackground(t *testing.T, size int) (root string, result <-chan error) {
	t.Helper()
	t.Setenv("FI_PROVIDER", jobs.Providers()[0])
	c, ep, ended := configs(t, size)[0], open(t), make(chan error, 1)
	go func() {
		g, err := Join(t.Context(), ep, c)
		ended <- errors.Join(err, g.Close())
	}()
	return c.Root, ended
}

func dialRoot(t *testing.T, root string) net.Conn {
	t.Helper()
	for range 5000 {
		if c, err := net.Dial("tcp", root); err == nil {
			t.Cleanup(func() { _ = c.Close() })
			return c
		}
		time.Sleep(2 * time.Millisecond)
	}
	t.Fatal("the root never listened")
	return nil
}

func TestRootsWireFormat(t *testing.T) {
	root, result := joinInBackground(t, 2)
	c := dialRoot(t, root)
	m := member{Version: 9, Job: "test", Rank: 1, Size: 2, Provider: "tcp", contact: contact{"a", "b", Process{"h", 7}}}
	const line = `{"version":9,"job":"test","rank":1,"size":2,"provider":"tcp","public":"a","private":"b","at":{"host":"h","pid":7}}`
	if got := string(m.marshal()); got != line {
		t.Errorf("a member is written as %s", got)
	}
	_, err := io.WriteString(c, line+"\n")
	must(t, err)
	said, _ := io.ReadAll(c)
	if want := "gofabric group\n" + `{"note":"Rrank 1 (process 7 on h) speaks version 9 of the group's protocol, but rank 0 (`; !strings.HasPrefix(string(said), want) {
		t.Errorf("the root said %q", said)
	}
	wantAll(t, []error{<-result}, fabric.ErrRejected, "version 9", "version 2")

	if got := tag(maxGroups-1, 5, 0x89abcdef); got != 0xfffd89abcdef {
		t.Errorf("a call's tag is %#x", got)
	}
}

func TestRankThatDiesWhileOthersStart(t *testing.T) {
	root, result := joinInBackground(t, 3)
	c := dialRoot(t, root)
	m := member{Version: version, Job: "test", Rank: 2, Size: 3, contact: contact{Process: Process{"h", 7}}, Provider: jobs.Providers()[0]}
	_, err := c.Write(append(m.marshal(), '\n'))
	must(t, errors.Join(err, c.(*net.TCPConn).CloseWrite()))
	_, _ = io.ReadAll(c)

	_, late := Join(t.Context(), open(t), Config{Root: root, Job: "test", Rank: 1, Size: 3})
	wantAll(t, []error{late, <-result}, fabric.ErrUnreachable, "rank 2 (process 7 on h) died")
	wantRanks(t, []error{late}, 2)
}

func TestRootIgnoresWhatIsNoRank(t *testing.T) {
	root, result := joinInBackground(t, 2)
	for _, junk := range []string{"", "GET / HTTP/1.1\r\n\r\n", "{}\n", strings.Repeat("x", 2*maxLineLen)} {
		c := dialRoot(t, root)
		_, _ = bufio.NewReader(c).ReadString('\n')
		_, _ = io.WriteString(c, junk)
	}
	g, err := Join(t.Context(), open(t), Config{Root: root, Job: "test", Rank: 1, Size: 2})
	must(t, errors.Join(err, <-result, g.Close()))
}

func TestStrangersAreTurnedAway(t *testing.T) {
	root, result := joinInBackground(t, 2)
	for _, rank := range []int{1, 0} {
		_, err := Join(t.Context(), open(t), Config{Root: root, Job: "x\x1b", Rank: rank, Size: 2})
		wantAll(t, []error{err}, fabric.ErrRejected, `is from another job, "x\x1b"`)
	}
	g, err := Join(t.Context(), open(t), Config{Root: root, Job: "test", Rank: 1, Size: 2})
	must(t, errors.Join(err, <-result, g.Close()))
}

func TestRootThatIsAnotherProgram(t *testing.T) {
	t.Setenv("FI_PROVIDER", jobs.Providers()[0])
	l, err := net.Listen("tcp", jobs.AnyPort())
	must(t, err)
	defer func() { must(t, l.Close()) }()
	go func() {
		for {
			c, err := l.Accept()
			if err != nil {
				return
			}
			_, _ = io.WriteString(c, "220 mail service is ready\r\n")
			_ = c.Close()
		}
	}()
	_, errs := joinAll(t.Context(), t, []Config{{Root: l.Addr().String(), Size: 2}, {Root: l.Addr().String(), Rank: 1, Size: 2}})
	wantAll(t, errs[:1], fabric.ErrInvalid, "rank 0 cannot listen")
	wantAll(t, errs[1:], fabric.ErrRejected, "another program listens there", "220 mail")
}

func TestEndpointWithAFixedPort(t *testing.T) {
	jobs.OnEachProvider(t, func(t *testing.T) {
		ep, err := fabric.Open(t.Context(), fabric.Hints{Source: jobs.FreeAddress(t)})
		must(t, err)
		g, err := Join(t.Context(), ep, Config{Size: 1})
		must(t, errors.Join(err, g.Close(), ep.Close()))
	})
}
