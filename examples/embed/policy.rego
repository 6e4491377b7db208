package lens.act

# List what is acceptable and deny the rest, so that a surprise fails closed.
plain_name if regex.match(`^[\w-]+\.txt$`, input.args.name)

deny contains "only a plain .txt name can be written" if not plain_name

require_approval contains "it writes to your disk" if input.tool == "write_file"
