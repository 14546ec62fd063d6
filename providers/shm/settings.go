//go:build linux

package shm

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/go-ofi/gofabric/internal/settings"
)

var (
	dirSetting = settings.Setting{
		Name: "FI_SHM_DIR", Type: settings.TypeString,
		Usage: "A folder for the sockets on which peers meet (default: none; peers share a network namespace)",
	}
	allowSetting = settings.Setting{
		Name: "FI_SHM_ALLOW_UIDS", Type: settings.TypeString, List: true,
		Usage: `Other users that this process may dial or be dialled by: user ids such as "1000,1001", or "any" (default: none)`,
	}
	disableCMASetting = settings.Setting{
		Name: "FI_SHM_DISABLE_CMA", Type: settings.TypeBoolean,
		Usage: "Never call process_vm_readv or process_vm_writev (default: use them where a trial works)",
	}
)

// config is the settings as they were when a domain or a listener opened.
type config struct {
	place      place
	allowed    []uint32
	allowAny   bool
	disableCMA bool
}

func readConfig() (c config, err error) {
	if dir := dirSetting.Text(); dir != "" {
		dir, err := filepath.Abs(dir)
		if stat, statErr := os.Stat(dir); err != nil || statErr != nil || !stat.IsDir() {
			return c, dirSetting.Bad("a folder that exists")
		}
		c.place = place{dir}
	}
	for field := range strings.FieldsFuncSeq(allowSetting.Text(), func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		switch uid, err := strconv.ParseUint(field, 10, 32); {
		case err == nil && field[0] == '0' && len(field) > 1: // or "1,000" would let in users 1 and 0
			return c, allowSetting.Bad("user ids without leading zeros or separators of thousands")
		case strings.EqualFold(field, "none"):
		case err == nil:
			c.allowed = append(c.allowed, uint32(uid))
		case slices.Contains([]string{"any", "all", "*"}, strings.ToLower(field)):
			c.allowAny = true
		default:
			return c, allowSetting.Bad(`numeric user ids between commas, as "id -u NAME" prints them, or "any"`)
		}
	}
	c.disableCMA, err = disableCMASetting.Bool(false)
	return c, err
}

func (c config) admits(uid uint32) bool {
	return ownUser(uid) || c.allowAny || slices.Contains(c.allowed, uid)
}

// ownUser reports whether a peer could harm this process anyway. Any other is given nothing but the rings.
func ownUser(uid uint32) bool { return uid == uint32(os.Geteuid()) }
