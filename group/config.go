package group

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/go-ofi/gofabric/fabric"
)

const (
	maxSize   = 1 << 20
	maxJobLen = 256
)

// Config says who this process is. The zero value takes all of it from the launcher: from the first of
// these that is in the environment.
//
//	GOFABRIC_RANK         and GOFABRIC_SIZE
//	TORCHELASTIC_RUN_ID   with RANK and WORLD_SIZE: torchrun, even under another launcher
//	OMPI_COMM_WORLD_RANK  Open MPI's mpirun
//	PMI_RANK              MPICH's mpiexec, or srun --mpi=pmi2; needs no root
//	RANK                  and WORLD_SIZE, from other launchers for PyTorch
//	SLURM_PROCID          srun
//	JOB_COMPLETION_INDEX  and GOFABRIC_SIZE: a Kubernetes indexed Job
type Config struct {
	// Root is the "host:port" at which rank 0 gathers the others, over TCP on every provider, and with the
	// domain's TLS if it has any. Empty means GOFABRIC_ROOT, or else MASTER_ADDR and MASTER_PORT.
	Root string
	// Job must be the same on all ranks, and tells them from those of another job. Empty means GOFABRIC_JOB,
	// or else the launchers' names for the job.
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
	only       string // if not empty, it must be set too
}

const pmiRank = "PMI_RANK"

var launchers = []launcher{
	{rank: "GOFABRIC_RANK", size: "GOFABRIC_SIZE"},
	// Other launchers start one torchrun on each host, and its workers inherit the rank of that.
	{rank: "RANK", size: "WORLD_SIZE", only: "TORCHELASTIC_RUN_ID"},
	// Slurm may have set PMI_RANK for the shell that runs mpirun.
	{rank: "OMPI_COMM_WORLD_RANK", size: "OMPI_COMM_WORLD_SIZE"},
	{rank: pmiRank, size: "PMI_SIZE"},
	{rank: "RANK", size: "WORLD_SIZE"}, // often set for a whole container, in which mpirun then runs
	// A batch script has SLURM_PROCID and SLURM_NTASKS too, but is one process.
	{rank: "SLURM_PROCID", size: "SLURM_STEP_NUM_TASKS"},
	{rank: "JOB_COMPLETION_INDEX", size: "GOFABRIC_SIZE"},
}

// placement is a Config with nothing left to the environment. Its Root is in venue.
type placement struct {
	Config
	venue  venue
	viaPMI bool
	pmiFD  int
}

func (c Config) resolve(env environment) (p placement, err error) {
	p.Config = c
	p.Job = cmp.Or(strings.TrimSpace(c.Job), env.text("GOFABRIC_JOB"))
	if c.Size == 0 && c.Rank == 0 {
		if err := p.askLauncher(env); err != nil {
			return p, err
		}
	}
	p.Job = strings.ToValidUTF8(p.Job, "?")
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
	p.venue, err = findVenue(c.Root, env)
	return p, err
}

func (p *placement) askLauncher(env environment) (err error) {
	for _, l := range launchers {
		if env.word(l.rank) == "" || l.only != "" && env.text(l.only) == "" {
			continue
		}
		if p.Rank, err = env.number(l.rank, l.rank); err != nil {
			return err
		}
		if p.Size, err = env.number(l.size, l.rank); err != nil {
			return err
		}
		if p.viaPMI = l.rank == pmiRank && env.word("PMI_FD") != ""; p.viaPMI {
			p.pmiFD, err = env.number("PMI_FD", l.rank)
		} else if p.Job == "" {
			p.Job = jobName(env, p.Size)
		}
		return err
	}
	if env.text("PMI_PORT") != "" {
		return errorf(fabric.ErrUnsupported, "the launcher offers PMI_PORT, and only PMI_FD is supported; leave out mpiexec's -pmi-port")
	}
	return errorf(fabric.ErrInvalid, "no launcher gave this process a rank; start it with mpiexec, srun or torchrun, "+
		"or set GOFABRIC_RANK, GOFABRIC_SIZE and GOFABRIC_ROOT")
}

// jobName joins the ids that all ranks have. Launchers nest, and scripts copy one's rank to another's variable, so
// it takes the id of each launcher that has started the whole job: one task for each rank, or for each torchrun.
func jobName(env environment, size int) string {
	startedAll := func(tasks string) bool {
		n, err := env.number(tasks, tasks)
		return err == nil && (n == size || env.word(tasks) == env.word("GROUP_WORLD_SIZE"))
	}
	var ids []string
	if id := env.text("TORCHELASTIC_RUN_ID"); id != "none" { // its default
		ids = append(ids, id)
	}
	if startedAll("OMPI_COMM_WORLD_SIZE") {
		ids = append(ids, env.text("PMIX_NAMESPACE")) // Slurm's step is then that of its daemons, on some hosts
	} else if startedAll("SLURM_STEP_NUM_TASKS") && env.text("SLURM_JOB_ID") != "" {
		ids = append(ids, env.text("SLURM_JOB_ID")+"."+env.text("SLURM_STEP_ID"))
	}
	ids = slices.DeleteFunc(ids, func(id string) bool { return id == "" })
	return cmp.Or(strings.Join(ids, "/"), env.text("SLURM_ARRAY_JOB_ID"), env.text("SLURM_JOB_ID"))
}
