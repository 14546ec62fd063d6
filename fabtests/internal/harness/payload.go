package harness

import (
	"bytes"

	"github.com/go-ofi/gofabric/fabtests/internal/cli"
)

// alphabet, repeated, is the data of every check.
const alphabet = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

// fill writes the alphabet over buf, starting at its letter number first.
func fill(buf []byte, first int) {
	done := copy(buf, (alphabet + alphabet)[first%len(alphabet):][:len(alphabet)])
	for done < len(buf) {
		done += copy(buf[done:], buf[:done])
	}
}

// check compares buf with what fill writes, and then wipes it, so that old data cannot pass again.
func check(buf []byte, first int) error {
	period := min(len(buf), len(alphabet))
	suspect := buf
	if bytes.Equal(buf[period:], buf[:len(buf)-period]) {
		suspect = buf[:period]
	}
	for i, got := range suspect {
		if want := alphabet[(first+i)%len(alphabet)]; got != want {
			return cli.Fail(cli.StatusBadData, "%w: byte %d of %d is %#02x, not %#02x", errBadData, i, len(buf), got, want)
		}
	}
	clear(buf)
	return nil
}

// check is the function of that name, for a buffer that may be on the device.
func (s *session) check(buf []byte, first int) error {
	if err := s.download(buf); err != nil {
		return err
	}
	if err := check(buf, first); err != nil {
		return err
	}
	return s.upload(buf)
}

// checkIf only wipes a buffer that is not filled.
func (s *session) checkIf(filled bool, buf []byte, first int) error {
	if filled {
		return s.check(buf, first)
	}
	return s.wipe(buf)
}

func (s *session) wipe(buf []byte) error {
	clear(buf)
	return s.upload(buf)
}
