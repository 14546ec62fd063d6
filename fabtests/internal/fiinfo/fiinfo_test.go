package fiinfo

import (
	"regexp"
	"strings"
	"testing"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func run(t *testing.T, args string) (status int, stdout, stderr string) {
	t.Helper()
	var out, errs strings.Builder
	status = Run(t.Context(), strings.Fields(args), &out, &errs)
	return status, out.String(), errs.String()
}

func TestForms(t *testing.T) {
	t.Setenv("FI_PROVIDER", "")
	t.Setenv("FI_LOG_LEVEL", " warn")
	const entry = `provider: tcp\n    fabric: 127\.\S+\n    domain: .+\n    version: \S+\n`
	for args, want := range map[string]string{
		"-p TCP -s 127.0.0.1":                       `^` + entry + `    type: FI_EP_RDM\n    protocol: FI_PROTO_XNET\n` + entry + `    type: FI_EP_MSG\n    protocol: FI_PROTO_SOCK_TCP\n$`,
		"-p tcp -n localhost -t msg -m context":     `^` + entry + `    type: FI_EP_MSG\n.*\n$`,
		"-t FI_EP_DGRAM -s 127.0.0.1":               `^provider: udp\n(.*\n){4}    protocol: FI_PROTO_UDP\n`,
		"-l -p tcp,udp -c FI_TAGGED|rma,TLS":        `^tcp:\n    version: \S+\n$`,
		"-l -p 'udp', tcp -c [FI_MSG, multi-recv,]": `^tcp:\n    version: \S+\n$`,
		"-list --ep-type=Datagram -a IPv4 -P 4,000": `^udp:\n`,
		"help":                     `--ep_type`,
		"-l -p tcp -a fi_sockaddr": `^tcp:\n`,
		"-v -l -p tcp -t rdm -s 127.0.0.1 -P 400": `(?s)^---\nfi_info:\n    caps: \[ FI_MSG, FI_RMA, .*src_addr: fi_sockaddr_in://127.0.0.1:400\n.*\n        inject_size: [1-9]`,
		"-i fi_ep_msg -p tcp -s 127.0.0.1":        `^---\nfi_info:\n(    .*\n)+$`,
		"-g log_lev -v":                           `^# FI_LOG_LEVEL: String\n# core: .+\nFI_LOG_LEVEL=" warn"\n\n$`,
		"--version":                               `^fi_info: \S+\ngofabric: \S+\nlibfabric api: 2.6\n$`,
		"-h":                                      `--ep_type`,
	} {
		if status, out, errs := run(t, args); status != 0 || errs != "" || !regexp.MustCompile(want).MatchString(out) {
			t.Errorf("%s: status %d, want 0 and %s:\n%s%s", args, status, want, out, errs)
		}
	}
}

func TestEverySettingIsListed(t *testing.T) {
	_, out, _ := run(t, "-e")
	for _, s := range fabric.Settings() {
		if !strings.Contains(out, "# "+s.Name+": ") {
			t.Errorf("%s is missing from:\n%s", s.Name, out)
		}
	}
}

func TestEveryProviderIsAccountedFor(t *testing.T) {
	t.Setenv("FI_PROVIDER", "^udp")
	_, out, errs := run(t, "-l")
	for _, p := range fabric.Providers() {
		if listed := strings.Contains("\n"+out, "\n"+p.Name+":"); listed == strings.Contains(errs, p.Name+" is unavailable: ") {
			t.Errorf("%s must be either listed or explained:\n%s%s", p.Name, out, errs)
		}
	}
	if !strings.Contains(errs, `udp is unavailable: left out by FI_PROVIDER="^udp"`) {
		t.Errorf("udp's reason is missing:\n%s", errs)
	}
}

func TestFailures(t *testing.T) {
	t.Setenv("FI_PROVIDER", "")
	for _, c := range []struct {
		args   string
		status int
		says   string
	}{
		{"-p tpc", 61, "fi_getinfo: -61 (No data available)"},
		{"-c FI_HMEM -t FI_EP_DGRAM", 61, "udp: it lacks the capability DeviceMemory"},
		{"-c FI_TRIGGER", 61, "no FI_TRIGGER"},
		{"-f nowhere", 61, "-f or -a rules out"},
		{"-a FI_ADDR_EFA", 61, "-f or -a rules out"},
		{"-i nowhere", 61, `contains "nowhere"`},
		{"-c FI_MGS", 22, `"FI_MGS" is none of FI_MSG`},
		{"-t stream", 22, "FI_EP_RDM"},
		{"-m \x1b[2J", 22, `"\x1b[2J"`},
		{"-a ip", 22, "FI_SOCKADDR"},
		{"tcp", 1, "goes after -p"},
	} {
		if status, out, errs := run(t, c.args); status != c.status || out != "" || !strings.Contains(errs, c.says) {
			t.Errorf("%q: status %d, want %d and %q:\n%s%s", c.args, status, c.status, c.says, out, errs)
		}
	}
}
