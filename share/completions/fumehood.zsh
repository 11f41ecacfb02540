#compdef fumehood
# Written by share/generate.py; run `make reference` to update it.
local depth
local -a specs children policy=(
        '*--profile[standard (the default), strict or coding]:NAME:(standard strict coding)'
        '*--policy[a policy in YAML or JSON]:FILE:_files'
        '*--set[any policy key, dotted; KEY+=ITEM adds to a list]:KEY=VALUE:{compadd -S "" profile= python= preload= work_dir= work_dir_mode= home= user_home= toolchains= git_identity= env= env_pass= secrets= user= isolation= require= allowed_commands= limits.timeout= limits.cpu_time= limits.cpus= limits.memory= limits.address_space= limits.stack= limits.processes= limits.open_files= limits.file_size= limits.disk= limits.packages= limits.output= filesystem.read= filesystem.write= filesystem.hide= filesystem.exec_workspace= network.allow= network.allow_private= network.package_indexes= network.allow_package_index= network.rules= network.ca_file= network.proxy= network.max_connections= network.max_bytes= validator.mode= validator.deny_imports= validator.deny_calls= validator.allow= snapshots.dir= snapshots.max_size= audit.sink= audit.store_code= audit.key_file= audit.max_size=}'
        '*--timeout[limits.timeout, such as 500ms or 2m]:TIME: '
        '*--memory[limits.memory, such as 256MiB]:SIZE: '
        '*--work-dir[work_dir\: a host folder to run in, instead of one in memory]:DIR:_files -/'
        '*--review[keep the changes to work_dir, by default this folder, apart until you apply them]'
        '*--python[python\: the interpreter]:PATH:_files'
        '*--read[filesystem.read; may be repeated]:PATH:_files'
        '*--env[set a variable, or pass ours on; may be repeated]:NAME\[=VALUE\]: '
        '*--allow-host[network.allow; may be repeated]:HOST\[\:PORT\]: '
        '*--secret[allow HOST, and let code use our variable NAME there but not read it; may be repeated]:NAME@HOST\[\:PORT\]: '
        '*--package-index[allow and set up the index that your pip, uv, npm, cargo, go or maven uses; may be repeated]:TOOL: '
        '*--allow-package-index[also allow the hosts of pip'\''s package index]'
        '*--audit[audit.sink\: a path, stdout, syslog or off]:FILE:_files'
)
case "${(j: :)words[2,CURRENT-1]} " in
'setup '*)
    specs=(
        '*-h[show this text]'
        '*--help[show this text]'
        '*--apply[run the steps that are left; needs root]'
        '*--json[report in JSON]'
    ) depth=1 ;;
'selftest '*)
    specs=(
        '*-h[show this text]'
        '*--help[show this text]'
        '*--json[report in JSON]'
        '*--agent-id[who is asking, for the audit record]:ID: '
        '*--server[use the server at unix\:PATH, HOST\:PORT or https\://HOST\[\:PORT\], with the token in FUMEHOOD_TOKEN]:ADDRESS: '
        '*--server-ca[for https\://, trust only the authorities in this file; FUMEHOOD_SERVER_CA does the same]:FILE:_files'
        $policy
    ) depth=1 ;;
'doctor '*)
    specs=(
        '*-h[show this text]'
        '*--help[show this text]'
        '*--json[report in JSON]'
        $policy
    ) depth=1 ;;
'audit report '*)
    specs=(
        '*-h[show this text]'
        '*--help[show this text]'
        '*-o[write the page here, not to standard output]:FILE:_files'
        '*--output[write the page here, not to standard output]:FILE:_files'
        '*--config[a server'\''s configuration, for its tenants'\'' logs]:FILE:_files'
        '*--since[from this time on\: a date, an RFC 3339 time, or how long ago, such as 24h]:TIME: '
        '*--until[before this time]:TIME: '
        '*--agent[of this agent; may repeat]:ID: '
        '*--tenant[of this tenant; may repeat]:NAME: '
        '*--metadata[with this in its metadata; if repeated, with all of them]:NAME=VALUE: '
        $policy
    ) depth=2 ;;
'audit alerts '*)
    specs=(
        '*-h[show this text]'
        '*--help[show this text]'
        '*-f[go on as the log grows and rotates, until interrupted]'
        '*--follow[go on as the log grows and rotates, until interrupted]'
        '*--config[a server'\''s configuration, for its tenants'\'' logs]:FILE:_files'
        '*--since[from this time on\: a date, an RFC 3339 time, or how long ago, such as 24h]:TIME: '
        '*--until[before this time]:TIME: '
        '*--agent[of this agent; may repeat]:ID: '
        '*--tenant[of this tenant; may repeat]:NAME: '
        '*--metadata[with this in its metadata; if repeated, with all of them]:NAME=VALUE: '
        '*--max-duration[slow\: a run took longer (default 5s)]:TIME: '
        '*--max-output[large_output\: a run printed more (default 100KB)]:SIZE: '
        '*--repeats[repeated_code\: one agent sent the same code this often (default 5)]:N: '
        '*--repeat-window[within this time (default 10m)]:TIME: '
        '*--window[p99_latency, error_rate and rejection_rate look at this much time (default 1h)]:TIME: '
        '*--baseline[and compare it with this much time before it (default 24h)]:TIME: '
        '*--factor[they fire at over X times the baseline (default 2)]:X: '
        '*--min-runs[if both periods have this many runs (default 20)]:N: '
        '*--skip[turn a rule off\: one of those above, rejected, nonzero_exit or failed_action; may repeat]:RULE: '
        '*--json[report in JSON]'
        $policy
    ) depth=2 ;;
'audit query '*)
    specs=(
        '*-h[show this text]'
        '*--help[show this text]'
        '*--config[a server'\''s configuration, for its tenants'\'' logs]:FILE:_files'
        '*--since[from this time on\: a date, an RFC 3339 time, or how long ago, such as 24h]:TIME: '
        '*--until[before this time]:TIME: '
        '*--agent[of this agent; may repeat]:ID: '
        '*--tenant[of this tenant; may repeat]:NAME: '
        '*--metadata[with this in its metadata; if repeated, with all of them]:NAME=VALUE: '
        '*--status[with this status; may repeat]:STATUS: '
        '*--hash[whose code'\''s SHA-256 starts so; may repeat]:HEX: '
        '*--session[of this session; may repeat]:ID: '
        '*--request-id[of this request; may repeat]:ID: '
        '*--trace-id[whose trace'\''s id starts so; may repeat]:HEX: '
        '*--has-violations[in which the validator found something]'
        '*--json[report in JSON]'
        $policy
    ) depth=2 ;;
'audit verify '*)
    specs=(
        '*-h[show this text]'
        '*--help[show this text]'
        '*--config[a server'\''s configuration, for its tenants'\'' logs]:FILE:_files'
        '*--key-file[the HMAC key (default\: the policy'\''s audit.key_file); repeat it if the key has changed]:FILE:_files'
        '*--head[a head that an earlier check printed; the log must still hold that record]:SEQ\:HASH: '
        '*--from[start at this record, which must be there]:SEQ: '
        '*--json[report in JSON]'
        $policy
    ) depth=2 ;;
'audit '*)
    specs=(
    )
    children=(
        'verify:check that no record was edited, removed or reordered'
        'query:print the records that match'
        'alerts:print what deserves attention, once or as it happens'
        'report:write an HTML page of charts and tables'
    ) depth=1 ;;
'mcp '*)
    specs=(
        '*-h[show this text]'
        '*--help[show this text]'
        '*--max-output[the most text that one result hands to the model (default 32KiB)]:SIZE: '
        '*--agent-id[who is asking, for the audit record]:ID: '
        $policy
    ) depth=1 ;;
'token '*)
    specs=(
        '*-h[show this text]'
        '*--help[show this text]'
        '*--config[add the tenant to this configuration, and print only the token]:FILE:_files'
        '*--e2b[in the form that E2B'\''s SDKs take as E2B_API_KEY]'
        '*--json[report in JSON]'
    ) depth=1 ;;
'serve '*)
    specs=(
        '*-h[show this text]'
        '*--help[show this text]'
        '*--listen[unix\:PATH or HOST\:PORT; may be repeated]:ADDRESS: '
        '*--config[tenants, quotas and policy defaults]:FILE:_files'
        '*--replica-address[where other replicas reach this one, so that they can pass on its sessions'\'' requests]:HOST\:PORT: '
        '*--e2b[also serve programs that use E2B'\''s SDKs]'
        '*--private[serve only the parent process, which states the policy in each request, until standard input ends; this is how the Python client starts its engine]'
        $policy
    ) depth=1 ;;
'policy '*)
    specs=(
        '*-h[show this text]'
        '*--help[show this text]'
        '*--keys[list every key with what it means, instead]'
        '*--json[report in JSON]'
        $policy
    ) depth=1 ;;
'check '*)
    specs=(
        '*-h[show this text]'
        '*--help[show this text]'
        '*-c[check this, not a file]:CODE: '
        '*--code[check this, not a file]:CODE: '
        '*-l[python, bash or sh; else by extension or #! line, else python]:LANGUAGE:(python bash sh node)'
        '*--language[python, bash or sh; else by extension or #! line, else python]:LANGUAGE:(python bash sh node)'
        '*--json[report in JSON]'
        '*--agent-id[who is asking, for the audit record]:ID: '
        '*--server[use the server at unix\:PATH, HOST\:PORT or https\://HOST\[\:PORT\], with the token in FUMEHOOD_TOKEN]:ADDRESS: '
        '*--server-ca[for https\://, trust only the authorities in this file; FUMEHOOD_SERVER_CA does the same]:FILE:_files'
        $policy
    ) depth=1 ;;
'snapshots delete '*)
    specs=(
        '*-h[show this text]'
        '*--help[show this text]'
        '*--paused[paused sessions, in place of snapshots]'
        '*--agent-id[who is asking, for the audit record]:ID: '
        '*--server[use the server at unix\:PATH, HOST\:PORT or https\://HOST\[\:PORT\], with the token in FUMEHOOD_TOKEN]:ADDRESS: '
        '*--server-ca[for https\://, trust only the authorities in this file; FUMEHOOD_SERVER_CA does the same]:FILE:_files'
        $policy
    ) depth=2 ;;
'snapshots list '*)
    specs=(
        '*-h[show this text]'
        '*--help[show this text]'
        '*--paused[paused sessions, in place of snapshots]'
        '*--json[report in JSON]'
        '*--server[use the server at unix\:PATH, HOST\:PORT or https\://HOST\[\:PORT\], with the token in FUMEHOOD_TOKEN]:ADDRESS: '
        '*--server-ca[for https\://, trust only the authorities in this file; FUMEHOOD_SERVER_CA does the same]:FILE:_files'
        $policy
    ) depth=2 ;;
'snapshots '*)
    specs=(
    )
    children=(
        'list:list the snapshots, or the paused sessions'
        'delete:delete some'
    ) depth=1 ;;
'changes revert '*)
    specs=(
        '*-h[show this text]'
        '*--help[show this text]'
        '*--json[report in JSON]'
        '*--agent-id[who is asking, for the audit record]:ID: '
        '*--server[use the server at unix\:PATH, HOST\:PORT or https\://HOST\[\:PORT\], with the token in FUMEHOOD_TOKEN]:ADDRESS: '
        '*--server-ca[for https\://, trust only the authorities in this file; FUMEHOOD_SERVER_CA does the same]:FILE:_files'
        $policy
    ) depth=2 ;;
'changes discard '*)
    specs=(
        '*-h[show this text]'
        '*--help[show this text]'
        '*--json[report in JSON]'
        '*--agent-id[who is asking, for the audit record]:ID: '
        '*--server[use the server at unix\:PATH, HOST\:PORT or https\://HOST\[\:PORT\], with the token in FUMEHOOD_TOKEN]:ADDRESS: '
        '*--server-ca[for https\://, trust only the authorities in this file; FUMEHOOD_SERVER_CA does the same]:FILE:_files'
        $policy
    ) depth=2 ;;
'changes apply '*)
    specs=(
        '*-h[show this text]'
        '*--help[show this text]'
        '*--ignored[include what git ignores]'
        '*--json[report in JSON]'
        '*--agent-id[who is asking, for the audit record]:ID: '
        '*--server[use the server at unix\:PATH, HOST\:PORT or https\://HOST\[\:PORT\], with the token in FUMEHOOD_TOKEN]:ADDRESS: '
        '*--server-ca[for https\://, trust only the authorities in this file; FUMEHOOD_SERVER_CA does the same]:FILE:_files'
        $policy
    ) depth=2 ;;
'changes diff '*)
    specs=(
        '*-h[show this text]'
        '*--help[show this text]'
        '*--ignored[include what git ignores]'
        '*--json[report in JSON]'
        '*--server[use the server at unix\:PATH, HOST\:PORT or https\://HOST\[\:PORT\], with the token in FUMEHOOD_TOKEN]:ADDRESS: '
        '*--server-ca[for https\://, trust only the authorities in this file; FUMEHOOD_SERVER_CA does the same]:FILE:_files'
    ) depth=2 ;;
'changes list '*)
    specs=(
        '*-h[show this text]'
        '*--help[show this text]'
        '*--all[list the change sets of every folder instead]'
        '*--ignored[include what git ignores]'
        '*--json[report in JSON]'
        '*--server[use the server at unix\:PATH, HOST\:PORT or https\://HOST\[\:PORT\], with the token in FUMEHOOD_TOKEN]:ADDRESS: '
        '*--server-ca[for https\://, trust only the authorities in this file; FUMEHOOD_SERVER_CA does the same]:FILE:_files'
    ) depth=2 ;;
'changes '*)
    specs=(
    )
    children=(
        'list:list the pending changes'
        'diff:print them as a patch'
        'apply:write them to the folder'
        'discard:drop them'
        'revert:take back an apply that was interrupted'
    ) depth=1 ;;
'exec '*)
    specs=(
        '*-h[show this text]'
        '*--help[show this text]'
        '*-t[give it a terminal of its own, and no timeout unless one is given]'
        '*--tty[give it a terminal of its own, and no timeout unless one is given]'
        '*-p[carry 127.0.0.1\:HOST_PORT to its PORT; 0 picks a free one; may be repeated]:\[HOST_PORT\:\]PORT: '
        '*--publish[carry 127.0.0.1\:HOST_PORT to its PORT; 0 picks a free one; may be repeated]:\[HOST_PORT\:\]PORT: '
        '*--json[report in JSON]'
        '*--agent-id[who is asking, for the audit record]:ID: '
        '*--metadata[a label for the audit record; may be repeated]:NAME=VALUE: '
        '*--server[use the server at unix\:PATH, HOST\:PORT or https\://HOST\[\:PORT\], with the token in FUMEHOOD_TOKEN]:ADDRESS: '
        '*--server-ca[for https\://, trust only the authorities in this file; FUMEHOOD_SERVER_CA does the same]:FILE:_files'
        $policy
    ) depth=1 ;;
'run '*)
    specs=(
        '*-h[show this text]'
        '*--help[show this text]'
        '*-c[run this, not a file]:CODE: '
        '*--code[run this, not a file]:CODE: '
        '*-l[python, bash, sh or node; else by extension or #! line, else python]:LANGUAGE:(python bash sh node)'
        '*--language[python, bash, sh or node; else by extension or #! line, else python]:LANGUAGE:(python bash sh node)'
        '*--output-dir[save the run'\''s figures there]:DIR:_files -/'
        '*-t[give it a terminal of its own, and no timeout unless one is given]'
        '*--tty[give it a terminal of its own, and no timeout unless one is given]'
        '*-p[carry 127.0.0.1\:HOST_PORT to its PORT; 0 picks a free one; may be repeated]:\[HOST_PORT\:\]PORT: '
        '*--publish[carry 127.0.0.1\:HOST_PORT to its PORT; 0 picks a free one; may be repeated]:\[HOST_PORT\:\]PORT: '
        '*--json[report in JSON]'
        '*--agent-id[who is asking, for the audit record]:ID: '
        '*--metadata[a label for the audit record; may be repeated]:NAME=VALUE: '
        '*--server[use the server at unix\:PATH, HOST\:PORT or https\://HOST\[\:PORT\], with the token in FUMEHOOD_TOKEN]:ADDRESS: '
        '*--server-ca[for https\://, trust only the authorities in this file; FUMEHOOD_SERVER_CA does the same]:FILE:_files'
        $policy
    ) depth=1 ;;
*)
    specs=(
        '*-h[show this text; after a command, that command'\''s]'
        '*--help[show this text; after a command, that command'\''s]'
        '*--version[show the version]'
    )
    children=(
        'run:run Python, shell or JavaScript code in a sandbox'
        'exec:run a program in a sandbox'
        'changes:list, diff, apply or discard what a reviewed run changed'
        'snapshots:list or delete snapshots and paused sessions'
        'check:validate code without running it'
        'policy:print the policy in force'
        'serve:serve runs over HTTP'
        'token:make a token for a server'\''s tenant'
        'mcp:serve runs to an MCP host on standard input and output'
        'audit:verify, query and summarise the audit log'
        'doctor:show what holds on this host, and how to strengthen it'
        'selftest:probe the sandbox'\''s walls with harmless canaries'
        'setup:prepare this host'
    ) depth=0 ;;
esac
shift $depth words
((CURRENT -= depth))
if (($#children)); then
    _arguments $specs '1:command:{_describe command children}'
else
    _arguments -S $specs '*:file:_files'
fi
