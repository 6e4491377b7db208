# For @modelcontextprotocol/server-filesystem. Copy this folder, and put your own
# projects in data.yaml.
#
# The model reads anything that the server offers and edits inside your projects.
# It asks before it writes elsewhere, moves a file, or touches one that runs by
# itself. It never sees secrets.
package lens.act

version := "1"

reading := {
	"read_file", "read_text_file", "read_media_file", "read_multiple_files",
	"list_directory", "list_directory_with_sizes", "directory_tree",
	"search_files", "get_file_info", "list_allowed_directories",
}

writing := {"write_file", "edit_file", "create_directory"}

allow contains "reading" if input.tool in reading

allow contains "writing inside a project" if {
	input.tool in writing
	count(input.paths) > 0
	every path in input.paths {
		some project in data.projects
		startswith(path, concat("", [trim_right(project, "/"), "/"]))
	}
}

require_approval contains "that file is run or obeyed without anyone opening it" if {
	not input.tool in reading
	names(data.live)
}

deny contains "that file holds secrets" if names(data.secrets)

names(patterns) if {
	some path in input.paths
	some part in split(lower(replace(path, `\`, "/")), "/")
	not part in data.harmless
	some pattern in patterns
	glob.match(pattern, null, part)
}
