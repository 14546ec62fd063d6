package stress

import (
	"errors"
	"os"
	"syscall"
)

// hoardDescriptors lowers this process's limit, and takes all descriptors but spare.
func hoardDescriptors(spare int) (hoard []*os.File, err error) {
	const limit = 128
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: limit, Max: limit}); err != nil {
		return nil, err
	}
	for range limit {
		var f *os.File
		if f, err = os.Open(os.DevNull); err != nil {
			break
		}
		hoard = append(hoard, f)
	}
	if !errors.Is(err, syscall.EMFILE) {
		return hoard, errors.Join(errors.New("descriptors did not run out"), err)
	}
	for _, f := range hoard[len(hoard)-spare:] {
		if err := f.Close(); err != nil {
			return nil, err
		}
	}
	return hoard[:len(hoard)-spare], nil
}
