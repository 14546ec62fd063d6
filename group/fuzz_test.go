package group

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"
	"unicode"
)

func wantPrintable(t *testing.T, err error) {
	t.Helper()
	if strings.ContainsFunc(err.Error(), func(r rune) bool { return !unicode.IsPrint(r) }) {
		t.Errorf("%q is not safe to print", err)
	}
}

var rankZero = member{Version: version, Job: "j", Size: 2, Provider: "tcp", contact: contact{"a", "b", Process{"h", 7}}}

var noLog = slog.New(slog.DiscardHandler)

func FuzzMember(f *testing.F) {
	f.Add(rankZero.marshal())
	f.Add([]byte(`{"version":2,"job":"j","rank":-1,"size":2,"provider":"tcp","at":{"host":"\u001b"}}`))
	f.Fuzz(func(t *testing.T, line []byte) {
		m, err := parseMember(line)
		if err != nil {
			return
		}
		if again, err := parseMember(m.marshal()); err != nil || *again != *m {
			t.Errorf("%+v came back as %+v: %v", m, again, err)
		}
		if objection := rankZero.objection(m); objection != nil {
			wantPrintable(t, objection)
		} else if m.Rank < 0 || m.Rank >= rankZero.Size {
			t.Errorf("%+v was admitted", m)
		}
	})
}

func FuzzAnswer(f *testing.F) {
	f.Add([]byte(`{"contacts":[{"public":"a","private":"b"},{}]}`))
	f.Add([]byte(`{"note":"Urank 1\n"}`))
	f.Add([]byte(`{"failure":{"kind":"invalid","text":"\u001b","ranks":[-1,1,9]},"processes":[{}]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		if all, err := readAnswer(bytes.NewReader(text), 2); err != nil {
			wantPrintable(t, err)
		} else if len(all) != 2 {
			t.Errorf("got %d names", len(all))
		}
	})
}

func FuzzNotice(f *testing.F) {
	f.Add([]byte(`{"note":{"kind":"rejected","text":"\u001b","ranks":[1,2,-1]}}`))
	f.Add([]byte(`{"status":{"group":0,"count":1,"calls":[{"kind":99,"element":16,"operator":7},{"kind":9,"element":32,"size":-1}]}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		j := &job{peers: []peer{{rank: 0}, {rank: 1}}, groups: make(map[uint16]*communicator)}
		j.peers[1].dead = true // so that nothing is sent
		c, _ := j.newGroup(0)
		c.log.add(call{Kind: kindJoin}, 1)
		if failure := j.handle(&j.peers[1], text); failure != nil {
			wantPrintable(t, failure)
			if n := len(notice{Note: failure.note()}.marshal()); n > maxNoticeLen {
				t.Errorf("it is passed on in %d bytes", n)
			}
		}
	})
}

func FuzzGreeting(f *testing.F) {
	f.Add(greeting{29500, "::1"}.line())
	f.Fuzz(func(t *testing.T, line string) {
		if g, err := readGreeting(bufio.NewReader(strings.NewReader(line))); err != nil {
			wantPrintable(t, err)
		} else if again, _ := readGreeting(bufio.NewReaderSize(strings.NewReader(g.line()), 4*maxLineLen)); again != g {
			t.Errorf("%+v came back as %+v", g, again)
		}
	})
}

// script is a launcher whose replies are fixed.
type script struct {
	net.Conn
	replies  io.Reader
	commands strings.Builder
}

func (s *script) Read(p []byte) (int, error)      { return s.replies.Read(p) }
func (s *script) Write(p []byte) (int, error)     { return s.commands.Write(p) }
func (s *script) SetReadDeadline(time.Time) error { return nil }
func (s *script) Close() error                    { return nil }

// slurmReplies has the forms that Slurm's pmi2 plugin prints, which unlike MPICH's all carry an rc.
func slurmReplies() string {
	rankOne := rankZero
	rankOne.Rank, rankOne.Public = 1, "c"
	return "cmd=response_to_init rc=0 pmi_version=1 pmi_subversion=1\n" +
		"cmd=maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=1024\n" +
		"cmd=my_kvsname rc=0 kvsname=77.1\n" +
		"cmd=put_result rc=0\n" +
		"cmd=publish_result rc=0\n" +
		"cmd=barrier_out rc=0\n" +
		"cmd=get_result rc=0 value=" + base64.RawURLEncoding.EncodeToString(rankZero.marshal()) + "\n" +
		"cmd=get_result rc=0 value=" + base64.RawURLEncoding.EncodeToString(rankOne.marshal()) + "\n" +
		"cmd=finalize_ack rc=0\n" //nolint:misspell // PMI's spelling
}

func TestPMICommands(t *testing.T) {
	launcher := &script{replies: strings.NewReader(slurmReplies())}
	all, err := meetOverPMI(t.Context(), launcher, &rankZero, noLog)
	if err != nil || all[1] != (contact{"c", "b", rankZero.Process}) {
		t.Fatalf("got %v and %v", all, err)
	}
	want := "cmd=init pmi_version=1 pmi_subversion=1\ncmd=get_maxes\ncmd=get_my_kvsname\n" +
		"cmd=put kvsname=77.1 key=gofabric-0 value=" + base64.RawURLEncoding.EncodeToString(rankZero.marshal()) + "\n" +
		"cmd=publish_name service=77.1-gofabric-0 port=here\ncmd=barrier_in\ncmd=get kvsname=77.1 key=gofabric-0\ncmd=get kvsname=77.1 key=gofabric-1\ncmd=finalize\n" //nolint:misspell // PMI's spelling
	if got := launcher.commands.String(); got != want {
		t.Errorf("the commands were\n%s\nwant\n%s", got, want)
	}
}

func FuzzPMI(f *testing.F) {
	f.Add(slurmReplies())
	f.Add(strings.Replace(slurmReplies(), "get_result rc=0", "get_result rc=-1 msg=\x1b", 1))
	f.Fuzz(func(t *testing.T, replies string) {
		if all, err := meetOverPMI(t.Context(), &script{replies: strings.NewReader(replies)}, &rankZero, noLog); err != nil {
			wantPrintable(t, err)
		} else if len(all) != 2 {
			t.Errorf("got %d names", len(all))
		}
	})
}
