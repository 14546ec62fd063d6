package group

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/go-ofi/gofabric/fabric"
)

func environmentOf(text string) environment {
	values := make(map[string]string)
	for word := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(word, "=")
		values[name] = strings.ReplaceAll(value, "~", " ")
	}
	return func(name string) string { return values[name] }
}

func TestLaunchers(t *testing.T) {
	const srun = " SLURM_PROCID=5 SLURM_STEP_NUM_TASKS=6 SLURM_NTASKS=60 SLURM_JOB_ID=77 SLURM_STEP_ID=1 "
	const torchrun = " RANK=3 WORLD_SIZE=8 MASTER_ADDR=a MASTER_PORT=1 TORCHELASTIC_RUN_ID=r "
	const two = "RANK=1 WORLD_SIZE=2 "
	for _, test := range []struct {
		env   string
		given Config
		want  string
	}{
		{env: "GOFABRIC_RANK=~1~ GOFABRIC_SIZE=2 GOFABRIC_ROOT=TCP://A:1/ GOFABRIC_JOB=j" + srun, want: "1/2 of j at a:1"},
		{env: "PMI_RANK=5 PMI_SIZE=6 PMI_FD=9" + srun, want: "5/6 of  at fd 9"},
		{env: `GOFABRIC_RANK="1" GOFABRIC_SIZE=1,024 GOFABRIC_ROOT='a:1' GOFABRIC_JOB="j"`, want: "1/1024 of j at a:1"},
		{env: "GOFABRIC_RANK=010 GOFABRIC_SIZE=+16.0~#~nodes GOFABRIC_ROOT=“[fe80::1%Eth0]:7”,", want: "10/16 of  at [fe80::1%Eth0]:7"},
		{env: "GOFABRIC_ROOT=a:1" + srun, want: "5/6 of 77.1 at a:1"},
		{env: "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=6 PMIX_NAMESPACE=n GOFABRIC_ROOT=a:1" + srun, want: "1/6 of n at a:1"},
		{env: "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=3 PMI_RANK=0 PMI_SIZE=1 PMI_FD=9 GOFABRIC_ROOT=a:1", want: "1/3 of  at a:1"},
		{env: "RANK=2 WORLD_SIZE=4 MASTER_ADDR=::1 MASTER_PORT=29500 TORCHELASTIC_RUN_ID=r" + srun, want: "2/4 of r at [::1]:29500"},
		{env: "PMI_RANK=0 PMI_SIZE=2 PMI_FD=9 GROUP_WORLD_SIZE=6" + torchrun + srun, want: "3/8 of r/77.1 at a:1"},
		{env: "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=2" + torchrun, want: "3/8 of r at a:1"},
		{env: "PMI_RANK=5 PMI_SIZE=6 PMI_FD=9 RANK=0 WORLD_SIZE=2", want: "5/6 of  at fd 9"},
		{env: "RANK=5 WORLD_SIZE=6 MASTER_ADDR=a MASTER_PORT=1" + srun, want: "5/6 of 77.1 at a:1"},
		{env: two + "MASTER_ADDR=a MASTER_PORT=1 TORCHELASTIC_RUN_ID=none" + srun, want: "1/2 of 77 at a:1"}, // an srun for each host
		{env: two + "MASTER_ADDR=a MASTER_PORT=1 SLURM_JOB_ID=78 SLURM_ARRAY_JOB_ID=70", want: "1/2 of 70 at a:1"},
		{env: two + "MASTER_ADDR=a:5", want: "1/2 of  at a:5"},
		{env: two + "MASTER_ADDR=[::1] MASTER_PORT=65535", want: "1/2 of  at [::1]:65535"},
		{env: "JOB_COMPLETION_INDEX=3 GOFABRIC_SIZE=4 GOFABRIC_ROOT=job-0.svc:7000", want: "3/4 of  at job-0.svc:7000"},
		{env: "PMI_RANK=5 PMI_SIZE=6 PMI_FD=9 GOFABRIC_ROOT=a:1", given: Config{Root: "b:2", Size: 2}, want: "0/2 of  at b:2"},
		{given: Config{Size: 1}, want: "0/1 of  at :0"},
	} {
		p, err := test.given.resolve(environmentOf(test.env))
		at := p.venue.String()
		if p.viaPMI {
			at = fmt.Sprint("fd ", p.pmiFD)
		}
		if got := fmt.Sprintf("%d/%d of %s at %s", p.Rank, p.Size, p.Job, at); err != nil || got != test.want {
			t.Errorf("%+v with %s gives %q and %v, want %q", test.given, test.env, got, err, test.want)
		}
	}
}

func TestRootsPorts(t *testing.T) {
	const open = " FI_TCP_PORT_LOW_RANGE=7000 FI_TCP_PORT_HIGH_RANGE=7003"
	for env, want := range map[string][]int{
		"GOFABRIC_ROOT=a:7002":                                              {7002},
		"GOFABRIC_ROOT=a:7002" + open:                                       {7002, 7003, 7000, 7001},
		"GOFABRIC_ROOT=a:6000" + open:                                       {6000},
		"MASTER_ADDR=a MASTER_PORT=800" + open:                              {800, 7000, 7001, 7002, 7003},
		"MASTER_ADDR=a MASTER_PORT=29500":                                   {29500, 31518, 32527, 33536, 34545, 35554, 36563, 37572, 38581},
		"MASTER_ADDR=a MASTER_PORT=62000 TORCHELASTIC_USE_AGENT_STORE=True": {64018, 65027, 1524, 2533, 3542, 4551, 5560, 6569},
	} {
		v, err := findVenue("", environmentOf(env))
		if diff := cmp.Diff(want, v.ports()); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", env, err, diff)
		}
	}
}

func TestBadSettings(t *testing.T) {
	const two = "GOFABRIC_RANK=0 GOFABRIC_SIZE=2 "
	for env, says := range map[string]string{
		"":                                      "no launcher",
		"JOB_COMPLETION_INDEX=1":                "GOFABRIC_SIZE is not",
		"SLURM_PROCID=0 SLURM_NTASKS=4":         "SLURM_STEP_NUM_TASKS is not",
		"RANK=first WORLD_SIZE=2":               `RANK="first"`,
		"RANK=2 WORLD_SIZE=2":                   "ranks 0 to 1",
		"RANK=0 WORLD_SIZE=0":                   "size is 0",
		"RANK=0 WORLD_SIZE=2000000000":          "size is 2000000000",
		two:                                     "set GOFABRIC_ROOT",
		two + "GOFABRIC_ROOT=host":              "not host:port",
		two + "GOFABRIC_ROOT=host:0":            "not host:port",
		two + "MASTER_ADDR=a":                   "MASTER_PORT is not",
		two + "MASTER_ADDR=a MASTER_PORT=65536": "not a port",
		two + "MASTER_ADDR=a:1 MASTER_PORT=2":   "has port 1, but",
		two + "MASTER_ADDR=a MASTER_PORT=tcp://10.0.0.1:80":   "Kubernetes",
		two + "MASTER_ADDR=a MASTER_PORT=29.500":              "not a number",
		two + "MASTER_ADDR=node[01-04] MASTER_PORT=1":         "several hosts",
		two + "GOFABRIC_ROOT=node[01-04]:1":                   "several hosts",
		two + "GOFABRIC_ROOT=a,b:1":                           "several hosts",
		two + "MASTER_ADDR=10.0.0.1~172.17.0.1 MASTER_PORT=1": "several hosts",
		two + "GOFABRIC_ROOT=$(hostname):1":                   "nothing has expanded",
		two + "GOFABRIC_ROOT=10.0.0.256:1":                    "IP address",
		two + "GOFABRIC_ROOT=:1":                              "IP address",
		two + "GOFABRIC_ROOT=http://a:1":                      "scheme",
		"RANK=${SLURM_PROCID} WORLD_SIZE=2":                   "nothing has expanded",
		"RANK=0 WORLD_SIZE=2(x3)":                             "count for each node",
		two + "GOFABRIC_JOB=" + strings.Repeat("j", 300):      "the limit is 256",
	} {
		_, err := Config{}.resolve(environmentOf(env))
		wantAll(t, []error{err}, fabric.ErrInvalid, says)
	}
}
