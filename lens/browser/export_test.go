package browser

const ExtensionID = extensionID

func (s Setup) Launcher() string { return s.launcher() }
