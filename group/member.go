package group

import (
	"encoding/json"
	"fmt"

	"github.com/go-ofi/gofabric/fabric"
)

// version covers how ranks meet, and the messages of the collectives.
const version = 1

// member is what a rank tells the others about itself.
type member struct {
	Version  int    `json:"version"`
	Job      string `json:"job"`
	Rank     int    `json:"rank"`
	Size     int    `json:"size"`
	Process  string `json:"process"` // for errors: its id and its host
	Provider string `json:"provider"`
	names
}

// names are those of a rank's endpoints: the application's, and the group's own.
type names struct {
	Public  string `json:"public"`
	Private string `json:"private"`
}

func (m *member) String() string { return fmt.Sprintf("rank %d (%s)", m.Rank, printable(m.Process)) }

func (m *member) marshal() []byte {
	text, _ := json.Marshal(m) // strings and numbers cannot fail
	return text
}

func parseMember(text []byte) (*member, error) {
	m := new(member)
	if err := json.Unmarshal(text, m); err != nil {
		return nil, err
	}
	if m.Version == 0 {
		return nil, fmt.Errorf("%.40q describes no rank", text)
	}
	return m, nil
}

// objection says why other cannot be in one group with m, if it cannot.
func (m *member) objection(other *member) *failure {
	reject := func(format string, theirs, ours any) *failure {
		return errorf(fabric.ErrRejected, format, other, theirs, m, ours)
	}
	switch {
	case other.Version != m.Version:
		return reject("%v speaks version %d of the group's protocol, but %v version %d", other.Version, m.Version)
	case other.Job != m.Job:
		return reject("%v is from another job, %q; %v is of job %q", other.Job, m.Job)
	case other.Size != m.Size:
		return reject("%v takes the job's size to be %d, but %v to be %d", other.Size, m.Size)
	case other.Provider != m.Provider:
		return reject("%v uses provider %q, but %v uses %q", other.Provider, m.Provider)
	case other.Rank < 0 || other.Rank >= m.Size:
		return errorf(fabric.ErrRejected, "%v is outside a job of size %d", other, m.Size)
	}
	return nil
}
