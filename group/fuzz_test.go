package group

import (
	"bytes"
	"encoding/base64"
	"io"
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

var rankZero = member{Version: version, Job: "j", Size: 2, Process: "p", Provider: "tcp", names: names{"a", "b"}}

func FuzzMember(f *testing.F) {
	f.Add(rankZero.marshal())
	f.Add([]byte(`{"version":1,"job":"j","rank":-1,"size":2,"provider":"tcp","process":"\u001b"}`))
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
	f.Add([]byte(`{"names":[{"public":"a","private":"b"},{}]}`))
	f.Add([]byte(`{"note":"Urank 1\n"}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		if all, err := readAnswer(bytes.NewReader(text), 2); err != nil {
			wantPrintable(t, err)
		} else if len(all) != 2 {
			t.Errorf("got %d names", len(all))
		}
	})
}

func FuzzNote(f *testing.F) {
	f.Add("Rrank 2 is doubled")
	f.Add("U\xff\x1b")
	f.Fuzz(func(t *testing.T, note string) {
		first := parseNote(note)
		wantPrintable(t, first)
		passed := first.note()
		if len(passed) > maxNoteLen || len(passed) < maxNoteLen-4 && parseNote(passed).Error() != first.Error() {
			t.Errorf("%q is passed on as %q", first, passed)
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
		"cmd=barrier_out rc=0\n" +
		"cmd=get_result rc=0 value=" + base64.RawURLEncoding.EncodeToString(rankZero.marshal()) + "\n" +
		"cmd=get_result rc=0 value=" + base64.RawURLEncoding.EncodeToString(rankOne.marshal()) + "\n" +
		"cmd=finalize_ack rc=0\n" //nolint:misspell // PMI's spelling
}

func TestPMICommands(t *testing.T) {
	launcher := &script{replies: strings.NewReader(slurmReplies())}
	all, err := meetOverPMI(t.Context(), launcher, &rankZero)
	if err != nil || all[1] != (names{"c", "b"}) {
		t.Fatalf("got %v and %v", all, err)
	}
	want := "cmd=init pmi_version=1 pmi_subversion=1\ncmd=get_maxes\ncmd=get_my_kvsname\n" +
		"cmd=put kvsname=77.1 key=gofabric-0 value=" + base64.RawURLEncoding.EncodeToString(rankZero.marshal()) + "\n" +
		"cmd=barrier_in\ncmd=get kvsname=77.1 key=gofabric-0\ncmd=get kvsname=77.1 key=gofabric-1\ncmd=finalize\n" //nolint:misspell // PMI's spelling
	if got := launcher.commands.String(); got != want {
		t.Errorf("the commands were\n%s\nwant\n%s", got, want)
	}
}

func FuzzPMI(f *testing.F) {
	f.Add(slurmReplies())
	f.Add(strings.Replace(slurmReplies(), "get_result rc=0", "get_result rc=-1 msg=\x1b", 1))
	f.Fuzz(func(t *testing.T, replies string) {
		if all, err := meetOverPMI(t.Context(), &script{replies: strings.NewReader(replies)}, &rankZero); err != nil {
			wantPrintable(t, err)
		} else if len(all) != 2 {
			t.Errorf("got %d names", len(all))
		}
	})
}
