package verbs

import "github.com/go-ofi/gofabric/internal/settings"

var (
	ifaceSetting = settings.Setting{Name: "FI_VERBS_IFACE", Type: settings.TypeString, List: true,
		Usage: "The network interface or subnet to use, such as ib0 or 10.1.0.0/16 (default: the best on an active RDMA port)"}
	deviceSetting = settings.Setting{Name: "FI_VERBS_DEVICE_NAME", Type: settings.TypeString, List: true,
		Usage: "The RDMA device to use, such as mlx5_0, or mlx5_0:2 for one port (default: any)"}
	inlineSetting = settings.Setting{Name: "FI_VERBS_INLINE_SIZE", Type: settings.TypeInteger, Bytes: true,
		Usage: "The most bytes to hand to the device with a request, if it takes as many (default: 256)"}
	retryDelaySetting = settings.Setting{Name: "FI_VERBS_MIN_RNR_TIMER", Type: settings.TypeInteger,
		Usage: "How long peers wait when the shared receive queue is empty, in InfiniBand's code from 0 to 31 (default: 12, 0.64 ms)"}
	sharedSetting = settings.Setting{Name: "FI_VERBS_USE_SRQ", Type: settings.TypeBoolean,
		Usage: "Let a domain's connections share receive buffers, where the device can (default: yes)"}
	ackTimeoutSetting = settings.Setting{Name: "FI_VERBS_ACK_TIMEOUT", Type: settings.TypeInteger,
		Usage: "The adapter resends after 4.096 us times 2 to this power, from 1 to 31, and gives up after 8 tries (default: to suit PeerTimeout)"}
	tosSetting = settings.Setting{Name: "FI_VERBS_TOS", Type: settings.TypeInteger,
		Usage: "The type of service, from 0 to 255, which on RoCE picks the traffic class, such as 106 for DSCP 26 (default: the kernel's)"}

	allSettings = []settings.Setting{ifaceSetting, deviceSetting, inlineSetting, retryDelaySetting, sharedSetting, ackTimeoutSetting, tosSetting}
)
