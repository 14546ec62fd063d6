package group

import (
	"strings"
	"testing"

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
	for _, test := range []struct {
		env   string
		given Config
		want  placement
	}{
		{env: "GOFABRIC_RANK=~1~ GOFABRIC_SIZE=2 GOFABRIC_ROOT=TCP://A:1 GOFABRIC_JOB=j" + srun, want: placement{Config: Config{"a:1", "j", 1, 2, 0}}},
		{env: "PMI_RANK=5 PMI_SIZE=6 PMI_FD=9" + srun, want: placement{Config{"", "", 5, 6, 0}, true, 9}},
		{env: `GOFABRIC_RANK="1" GOFABRIC_SIZE=1,024 GOFABRIC_ROOT='a:1' GOFABRIC_JOB="j"`, want: placement{Config: Config{"a:1", "j", 1, 1024, 0}}},
		{env: "GOFABRIC_ROOT=a:1" + srun, want: placement{Config: Config{"a:1", "77.1", 5, 6, 0}}},
		{env: "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=3 PMIX_NAMESPACE=n GOFABRIC_ROOT=a:1" + srun, want: placement{Config: Config{"a:1", "n", 1, 3, 0}}},
		{env: "RANK=2 WORLD_SIZE=4 MASTER_ADDR=::1 MASTER_PORT=29500 TORCHELASTIC_RUN_ID=r" + srun, want: placement{Config: Config{"[::1]:29501", "r", 2, 4, 0}}},
		{env: "PMI_RANK=0 PMI_SIZE=2 PMI_FD=9" + torchrun + srun, want: placement{Config: Config{"a:2", "r", 3, 8, 0}}},
		{env: "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=2" + torchrun, want: placement{Config: Config{"a:2", "r", 3, 8, 0}}},
		{env: "PMI_RANK=5 PMI_SIZE=6 PMI_FD=9 RANK=0 WORLD_SIZE=2", want: placement{Config{"", "", 5, 6, 0}, true, 9}},
		{env: "RANK=1 WORLD_SIZE=2 MASTER_ADDR=a MASTER_PORT=1", want: placement{Config: Config{"a:2", "", 1, 2, 0}}},
		{env: "JOB_COMPLETION_INDEX=3 GOFABRIC_SIZE=4 GOFABRIC_ROOT=job-0.svc:7000", want: placement{Config: Config{"job-0.svc:7000", "", 3, 4, 0}}},
		{env: "PMI_RANK=5 PMI_SIZE=6 PMI_FD=9 GOFABRIC_ROOT=a:1", given: Config{Root: "b:2", Size: 2}, want: placement{Config: Config{"b:2", "", 0, 2, 0}}},
		{given: Config{Size: 1}, want: placement{Config: Config{Size: 1}}},
	} {
		if got, err := test.given.resolve(environmentOf(test.env)); err != nil || got != test.want {
			t.Errorf("%+v with %s gives %+v and %v, want %+v", test.given, test.env, got, err, test.want)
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
		two + "MASTER_ADDR=a MASTER_PORT=65535": "not host:port",
		two + "GOFABRIC_JOB=" + strings.Repeat("j", 300): "the limit is 256",
	} {
		_, err := Config{}.resolve(environmentOf(env))
		wantAll(t, []error{err}, fabric.ErrInvalid, says)
	}
}
