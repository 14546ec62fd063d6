package group

import (
	"encoding/json"
	"fmt"
	"net/netip"

	"github.com/go-ofi/gofabric/fabric"
)

// version covers how ranks meet, and the messages of the collectives.
const version = 2

// member is what a rank tells the others about itself.
type member struct {
	Version  int    `json:"version"`
	Job      string `json:"job"`
	Rank     int    `json:"rank"`
	Size     int    `json:"size"`
	Provider string `json:"provider"`
	contact
	// Anywhere says that its endpoints listen on all addresses, so that the root may choose one. Via is the
	// one from which it has reached the root.
	Anywhere bool       `json:"anywhere,omitempty"`
	Via      netip.Addr `json:"via,omitzero"`
}

// contact has the names of a rank's endpoints: the application's, and the group's own.
type contact struct {
	Public  string  `json:"public"`
	Private string  `json:"private"`
	Process Process `json:"at"`
}

func (m *member) peer() *peer { return &peer{rank: m.Rank, process: m.Process} }

func (m *member) String() string { return m.peer().String() }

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
func (m *member) objection(other *member) *Failure {
	reject := func(format string, theirs, ours any) *Failure {
		return errorf(fabric.ErrRejected, format, other, theirs, m, ours).at(other.peer())
	}
	switch {
	case other.Job != m.Job:
		return reject("%v is from another job, %q; %v is of job %q", other.Job, m.Job)
	case other.Version != m.Version:
		return reject("%v speaks version %d of the group's protocol, but %v version %d", other.Version, m.Version)
	case other.Size != m.Size:
		return reject("%v takes the job's size to be %d, but %v to be %d", other.Size, m.Size)
	case other.Provider != m.Provider:
		return reject("%v uses provider %q, but %v uses %q", other.Provider, m.Provider)
	case other.Rank < 0 || other.Rank >= m.Size:
		return errorf(fabric.ErrRejected, "%v is outside a job of size %d", other, m.Size)
	}
	return nil
}
