# The default for page tools: reading the page is allowed, and all else asks.
package lens.act

version := "browser-standard"

reads := {"snapshot", "query", "styles", "network", "console", "performance"}

allow contains "it only reads the page" if input.tool in reads

require_approval contains "it can change the page, or act as you on this site" if {
	not input.tool in reads
	not input.tool in {"navigate", "prompt"}
}

require_approval contains "it leaves the page" if input.tool == "navigate"

require_approval contains "it sends a prompt to the model" if input.tool == "prompt"
