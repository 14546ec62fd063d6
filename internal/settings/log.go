package settings

import (
	"log/slog"
	"os"
	"strings"
)

// LogLevel is the one setting that every provider obeys.
var LogLevel = Setting{"FI_LOG_LEVEL", TypeString,
	"What to log on standard error: warn, trace, info or debug, each including those before it (default: nothing)"}

// Logger returns the logger that FI_LOG_LEVEL asks for.
func Logger() (*slog.Logger, error) {
	var level slog.Level
	switch strings.ToLower(LogLevel.Text()) {
	case "", "off", "none":
		return slog.New(slog.DiscardHandler), nil
	case "error":
		level = slog.LevelError
	case "warn", "warning":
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
