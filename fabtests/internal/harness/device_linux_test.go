package harness

import (
	"testing"

	"github.com/go-ofi/gofabric/internal/testenv/gpu"
)

func TestOnDevice(t *testing.T) {
	each(t, []string{
		"fi_pingpong -c -p tcp", "fi_msg_pingpong -v -p shm", "fi_rdm_cntr_pingpong -v -p shm",
		"fi_rdm_tagged_bw -v -W 4 -p tcp", "fi_rdm_bw_mt -v -n 2 -g -p shm",
		"fi_rma_pingpong -v -o writedata -p tcp", "fi_rma_pingpong -v -o read -p shm",
		"fi_rma_bw -v -W 4 -p tcp", "fi_rma_bw -v -W 4 -o writedata -p shm", "fi_rma_bw -v -W 4 -o read -p tcp",
	}, func(t *testing.T, line string) {
		gpu.OnEachDriver(t, func(t *testing.T, d gpu.Driver) {
			p := ours(t, blocking(line+" -D CUDA --local -I 10"+someSizes), d.Env...).start().exits(0)
			p.prints(someRows)
			p.says("CUDA device memory")
			d.Ran(t, 3*10*2, 0) // out of one device and into the other
		})
	})
}

func TestDeviceAtOneEnd(t *testing.T) {
	each(t, []string{"fi_rdm_bw", "fi_rma_bw"}, func(t *testing.T, line string) {
		line += " -p tcp -v -W 4 -I 10" + someSizes
		server, address := serve(t, line)
		ours(t, blocking(line+" -D cuda -i 1 "+address), gpu.StandIn(t).Env...).start().exits(0).prints(someRows)
		server.exits(0).says("slices")
	})
}

func TestDeviceRefusals(t *testing.T) {
	t.Parallel()
	ours(t, "fi_pingpong --local -D cuda", gpu.Absent(t).Env...).start().exits(95).says("no GPU is available")
	env := gpu.StandIn(t).Env
	ours(t, "fi_pingpong --local -D cuda -i 2", env...).start().exits(22).says("the devices are 0 to 1")
	ours(t, "fi_pingpong --local -D cuda -p udp", env...).start().exits(61).says("DeviceMemory")
	ours(t, "fi_msg_bw -s 127.0.0.1 -B 0 -p tcp -D cuda -S 600m", env...).start().exits(12).says("out of memory")
}
