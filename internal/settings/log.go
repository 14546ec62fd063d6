package settings

import (
	"log/slog"
	"os"
	"strings"
)

// LogLevel is the one setting that every provider obeys.
var LogLevel = Setting{Name: "FI_LOG_LEVEL", Type: TypeString,
	Usage: "What to log on standard error: warn, trace, info or debug, each including those before it (default: nothing)"}

// Logger returns the logger that FI_LOG_LEVEL asks for.
func Logger() (*slog.Logger, error) {
	var level slog.Level
	switch strings.TrimPrefix(strings.TrimPrefix(LogLevel.word(), "fi_"), "log_") {
	case "", "off", "none", "nothing", "no", "false", "0":
		return slog.New(slog.DiscardHandler), nil
	case "error", "err":
		level = slog.LevelError
	case "warn", "warning", "warnings":
		level = slog.LevelWarn
	case "trace": // in libfabric it lies between warn and info
		level = (slog.LevelWarn + slog.LevelInfo) / 2
	case "info":
		level = slog.LevelInfo
	case "debug":
		level = slog.LevelDebug
	default:
		return nil, LogLevel.Bad("warn, trace, info or debug")
	}
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level})), nil
}
