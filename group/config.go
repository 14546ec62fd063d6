package group

import (
	"cmp"
	"math"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/go-ofi/gofabric/fabric"
)

const (
	// maxSize keeps a rank within its bits of a message's tag.
	maxSize   = 1 << rootBits
	maxJobLen = 256
)

// Config says who this process is. The zero value takes all of it from the launcher: from the first of
// these that is in the environment.
//
//	GOFABRIC_RANK         and GOFABRIC_SIZE
//	TORCHELASTIC_RUN_ID   with RANK and WORLD_SIZE: torchrun, even under another launcher
//	PMI_RANK              MPICH's mpiexec, or srun --mpi=pmi2; needs no root
//	OMPI_COMM_WORLD_RANK  Open MPI's mpirun
//	RANK                  and WORLD_SIZE, from other launchers for PyTorch
//	SLURM_PROCID          srun
//	JOB_COMPLETION_INDEX  and GOFABRIC_SIZE: a Kubernetes indexed Job
type Config struct {
	// Root is the "host:port" at which rank 0 gathers the others, over plain TCP on every provider. Empty
	// means GOFABRIC_ROOT, or else MASTER_ADDR with the port after MASTER_PORT.
	Root string
	// Job must be the same on all ranks, and tells them from those of another job. Empty means GOFABRIC_JOB,
	// or else the launcher's name for the job.
	Job string
	// Rank counts from 0 to Size-1. If Size is zero, both come from the launcher.
	Rank, Size int
	// PeerTimeout is how long a rank may be silent while another waits for it. A rank that is merely busy
	// is not silent. Zero means 10 s.
	PeerTimeout time.Duration
}

// launcher names the variables that one launcher sets.
type launcher struct {
	rank, size string
	job        []string
	only       string // if not empty, it must be set too
}

const pmiRank = "PMI_RANK"

var launchers = []launcher{
	{rank: "GOFABRIC_RANK", size: "GOFABRIC_SIZE"},
	// Other launchers start one torchrun on each host, and its workers inherit the rank of that.
	{rank: "RANK", size: "WORLD_SIZE", job: []string{"TORCHELASTIC_RUN_ID"}, only: "TORCHELASTIC_RUN_ID"},
	{rank: pmiRank, size: "PMI_SIZE"},
	{rank: "OMPI_COMM_WORLD_RANK", size: "OMPI_COMM_WORLD_SIZE", job: []string{"PMIX_NAMESPACE"}},
	{rank: "RANK", size: "WORLD_SIZE"}, // often set for a whole container, in which mpirun then runs
	// A batch script has SLURM_PROCID and SLURM_NTASKS too, but is one process.
	{rank: "SLURM_PROCID", size: "SLURM_STEP_NUM_TASKS", job: []string{"SLURM_JOB_ID", "SLURM_STEP_ID"}},
	{rank: "JOB_COMPLETION_INDEX", size: "GOFABRIC_SIZE"},
}

// environment looks up variables.
type environment func(name string) string

// text drops the quotes that a file of variables keeps, where a shell would not.
func (e environment) text(name string) string {
	return strings.Trim(strings.TrimSpace(e(name)), `"'“”‘’ `)
}

func (e environment) number(name, because string) (int, error) {
	if e.text(name) == "" {
		return 0, errorf(fabric.ErrInvalid, "%s is set, but %s is not", because, name)
	}
	n, err := strconv.ParseUint(withoutThousands(e.text(name)), 10, 31)
	if err != nil {
		return 0, errorf(fabric.ErrInvalid, "%s=%q is not a number from 0 up", name, e(name))
	}
	return int(n), nil
}

var thousands = regexp.MustCompile(`^[1-9]\d{0,2}([,_ ]\d{3})+$`)

func withoutThousands(number string) string {
	if thousands.MatchString(number) {
		return strings.NewReplacer(",", "", "_", "", " ", "").Replace(number)
	}
	return number
}

// placement is a Config with nothing left to the environment.
type placement struct {
	Config
	viaPMI bool
	pmiFD  int
}

func (c Config) resolve(env environment) (p placement, err error) {
	p.Config = c
	p.Job = strings.ToValidUTF8(cmp.Or(strings.TrimSpace(c.Job), env.text("GOFABRIC_JOB")), "?")
	if c.Size == 0 && c.Rank == 0 {
		if err := p.askLauncher(env); err != nil {
			return p, err
		}
	}
	switch {
	case p.Size < 1 || p.Size > maxSize:
		return p, errorf(fabric.ErrInvalid, "the job's size is %d; it must be from 1 to %d", p.Size, maxSize)
	case p.Rank < 0 || p.Rank >= p.Size:
		return p, errorf(fabric.ErrInvalid, "the rank is %d, but a job of size %d has ranks 0 to %d", p.Rank, p.Size, p.Size-1)
	case len(p.Job) > maxJobLen:
		return p, errorf(fabric.ErrInvalid, "the job's name has %d bytes; the limit is %d", len(p.Job), maxJobLen)
	case p.viaPMI || p.Size == 1:
		return p, nil
	}
	p.Root, err = findRoot(c.Root, env)
	return p, err
}

func (p *placement) askLauncher(env environment) (err error) {
	for _, l := range launchers {
		if env.text(l.rank) == "" || l.only != "" && env.text(l.only) == "" {
			continue
		}
		if p.Rank, err = env.number(l.rank, l.rank); err != nil {
			return err
		}
		if p.Size, err = env.number(l.size, l.rank); err != nil {
			return err
		}
		if p.Job == "" {
			var parts []string
			for _, name := range l.job {
				parts = append(parts, env.text(name))
			}
			p.Job = strings.Join(parts, ".")
		}
		if p.viaPMI = l.rank == pmiRank && env.text("PMI_FD") != ""; p.viaPMI {
			p.pmiFD, err = env.number("PMI_FD", l.rank)
		}
		return err
	}
	if env.text("PMI_PORT") != "" {
		return errorf(fabric.ErrUnsupported, "the launcher offers PMI_PORT, and only PMI_FD is supported; leave out mpiexec's -pmi-port")
	}
	return errorf(fabric.ErrInvalid, "no launcher gave this process a rank; start it with mpiexec, srun or torchrun, "+
		"or set GOFABRIC_RANK, GOFABRIC_SIZE and GOFABRIC_ROOT")
}

func findRoot(given string, env environment) (string, error) {
	root := cmp.Or(strings.TrimSpace(given), env.text("GOFABRIC_ROOT"))
	if root == "" && env.text("MASTER_ADDR") != "" {
		port, err := env.number("MASTER_PORT", "MASTER_ADDR")
		if err != nil {
			return "", err
		}
		// torchrun's own store may be listening on MASTER_PORT.
		root = net.JoinHostPort(strings.Trim(env.text("MASTER_ADDR"), "[]"), strconv.Itoa(port+1))
	}
	if root == "" {
		return "", errorf(fabric.ErrInvalid, "the ranks have nowhere to meet; set GOFABRIC_ROOT or Config.Root to rank 0's host and a free port")
	}
	host, portText, err := net.SplitHostPort(strings.TrimPrefix(strings.ToLower(root), "tcp://"))
	port, _ := strconv.Atoi(portText)
	if err != nil || host == "" || port < 1 || port > math.MaxUint16 {
		return "", errorf(fabric.ErrInvalid, "the root %q is not host:port, with a port from 1 to 65535", root)
	}
	return net.JoinHostPort(host, strconv.Itoa(port)), nil
}
