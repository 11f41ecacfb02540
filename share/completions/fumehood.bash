# Written by share/generate.py; run `make reference` to update it.
_fumehood() {
    local word command='' flags='' children='' words=''
    local policy='--profile --policy --set --timeout --memory --work-dir --review --python --read --env --allow-host --secret --package-index --allow-package-index --audit'
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        [[ $word != -- ]] || { compopt -o default; return; }
        case ${command:+$command }$word in
        'run' | 'exec' | 'changes' | 'changes list' | 'changes diff' | 'changes apply' | 'changes discard' | 'changes revert' | 'snapshots' | 'snapshots list' | 'snapshots delete' | 'check' | 'policy' | 'serve' | 'token' | 'mcp' | 'audit' | 'audit verify' | 'audit query' | 'audit alerts' | 'audit report' | 'doctor' | 'selftest' | 'setup')
            command=${command:+$command }$word ;;
        esac
    done
    case $command in
    '') children='run exec changes snapshots check policy serve token mcp audit doctor selftest setup' flags="--help --version" ;;
    'run') children='' flags="--help --code --language --output-dir --tty --publish --json --agent-id --metadata --server --server-ca $policy" ;;
    'exec') children='' flags="--help --tty --publish --json --agent-id --metadata --server --server-ca $policy" ;;
    'changes') children='list diff apply discard revert' flags="" ;;
    'changes list') children='' flags="--help --all --ignored --json --server --server-ca" ;;
    'changes diff') children='' flags="--help --ignored --json --server --server-ca" ;;
    'changes apply') children='' flags="--help --ignored --json --agent-id --server --server-ca $policy" ;;
    'changes discard') children='' flags="--help --json --agent-id --server --server-ca $policy" ;;
    'changes revert') children='' flags="--help --json --agent-id --server --server-ca $policy" ;;
    'snapshots') children='list delete' flags="" ;;
    'snapshots list') children='' flags="--help --paused --json --server --server-ca $policy" ;;
    'snapshots delete') children='' flags="--help --paused --agent-id --server --server-ca $policy" ;;
    'check') children='' flags="--help --code --language --json --agent-id --server --server-ca $policy" ;;
    'policy') children='' flags="--help --keys --json $policy" ;;
    'serve') children='' flags="--help --listen --config --replica-address --e2b --private $policy" ;;
    'token') children='' flags="--help --config --e2b --json" ;;
    'mcp') children='' flags="--help --max-output --agent-id $policy" ;;
    'audit') children='verify query alerts report' flags="" ;;
    'audit verify') children='' flags="--help --config --key-file --head --from --json $policy" ;;
    'audit query') children='' flags="--help --config --since --until --agent --tenant --metadata --status --hash --session --request-id --trace-id --has-violations --json $policy" ;;
    'audit alerts') children='' flags="--help --follow --config --since --until --agent --tenant --metadata --max-duration --max-output --repeats --repeat-window --window --baseline --factor --min-runs --skip --json $policy" ;;
    'audit report') children='' flags="--help --output --config --since --until --agent --tenant --metadata $policy" ;;
    'doctor') children='' flags="--help --json $policy" ;;
    'selftest') children='' flags="--help --json --agent-id --server --server-ca $policy" ;;
    'setup') children='' flags="--help --apply --json" ;;
    esac
    case $command:$3 in
    'run':-c | 'run':--code) words='' ;;
    'run':-l | 'run':--language) words='python bash sh node' ;;
    'run':--output-dir) compopt -o dirnames ;;
    'run':-p | 'run':--publish) words='' ;;
    'run':--agent-id) words='' ;;
    'run':--metadata) words='' ;;
    'run':--server) words='' ;;
    'run':--server-ca) compopt -o default ;;
    'exec':-p | 'exec':--publish) words='' ;;
    'exec':--agent-id) words='' ;;
    'exec':--metadata) words='' ;;
    'exec':--server) words='' ;;
    'exec':--server-ca) compopt -o default ;;
    'changes list':--server) words='' ;;
    'changes list':--server-ca) compopt -o default ;;
    'changes diff':--server) words='' ;;
    'changes diff':--server-ca) compopt -o default ;;
    'changes apply':--agent-id) words='' ;;
    'changes apply':--server) words='' ;;
    'changes apply':--server-ca) compopt -o default ;;
    'changes discard':--agent-id) words='' ;;
    'changes discard':--server) words='' ;;
    'changes discard':--server-ca) compopt -o default ;;
    'changes revert':--agent-id) words='' ;;
    'changes revert':--server) words='' ;;
    'changes revert':--server-ca) compopt -o default ;;
    'snapshots list':--server) words='' ;;
    'snapshots list':--server-ca) compopt -o default ;;
    'snapshots delete':--agent-id) words='' ;;
    'snapshots delete':--server) words='' ;;
    'snapshots delete':--server-ca) compopt -o default ;;
    'check':-c | 'check':--code) words='' ;;
    'check':-l | 'check':--language) words='python bash sh node' ;;
    'check':--agent-id) words='' ;;
    'check':--server) words='' ;;
    'check':--server-ca) compopt -o default ;;
    'serve':--listen) words='' ;;
    'serve':--config) compopt -o default ;;
    'serve':--replica-address) words='' ;;
    'token':--config) compopt -o default ;;
    'mcp':--max-output) words='' ;;
    'mcp':--agent-id) words='' ;;
    'audit verify':--config) compopt -o default ;;
    'audit verify':--key-file) compopt -o default ;;
    'audit verify':--head) words='' ;;
    'audit verify':--from) words='' ;;
    'audit query':--config) compopt -o default ;;
    'audit query':--since) words='' ;;
    'audit query':--until) words='' ;;
    'audit query':--agent) words='' ;;
    'audit query':--tenant) words='' ;;
    'audit query':--metadata) words='' ;;
    'audit query':--status) words='' ;;
    'audit query':--hash) words='' ;;
    'audit query':--session) words='' ;;
    'audit query':--request-id) words='' ;;
    'audit query':--trace-id) words='' ;;
    'audit alerts':--config) compopt -o default ;;
    'audit alerts':--since) words='' ;;
    'audit alerts':--until) words='' ;;
    'audit alerts':--agent) words='' ;;
    'audit alerts':--tenant) words='' ;;
    'audit alerts':--metadata) words='' ;;
    'audit alerts':--max-duration) words='' ;;
    'audit alerts':--max-output) words='' ;;
    'audit alerts':--repeats) words='' ;;
    'audit alerts':--repeat-window) words='' ;;
    'audit alerts':--window) words='' ;;
    'audit alerts':--baseline) words='' ;;
    'audit alerts':--factor) words='' ;;
    'audit alerts':--min-runs) words='' ;;
    'audit alerts':--skip) words='' ;;
    'audit report':-o | 'audit report':--output) compopt -o default ;;
    'audit report':--config) compopt -o default ;;
    'audit report':--since) words='' ;;
    'audit report':--until) words='' ;;
    'audit report':--agent) words='' ;;
    'audit report':--tenant) words='' ;;
    'audit report':--metadata) words='' ;;
    'selftest':--agent-id) words='' ;;
    'selftest':--server) words='' ;;
    'selftest':--server-ca) compopt -o default ;;
    *:--profile) words='standard strict coding' ;;
    *:--policy) compopt -o default ;;
    *:--set) words='profile= python= preload= work_dir= work_dir_mode= home= user_home= toolchains= git_identity= env= env_pass= secrets= user= isolation= require= allowed_commands= limits.timeout= limits.cpu_time= limits.cpus= limits.memory= limits.address_space= limits.stack= limits.processes= limits.open_files= limits.file_size= limits.disk= limits.packages= limits.output= filesystem.read= filesystem.write= filesystem.hide= filesystem.exec_workspace= network.allow= network.allow_private= network.package_indexes= network.allow_package_index= network.rules= network.ca_file= network.proxy= network.max_connections= network.max_bytes= validator.mode= validator.deny_imports= validator.deny_calls= validator.allow= snapshots.dir= snapshots.max_size= audit.sink= audit.store_code= audit.key_file= audit.max_size=' ;;
    *:--timeout) words='' ;;
    *:--memory) words='' ;;
    *:--work-dir) compopt -o dirnames ;;
    *:--python) compopt -o default ;;
    *:--read) compopt -o default ;;
    *:--env) words='' ;;
    *:--allow-host) words='' ;;
    *:--secret) words='' ;;
    *:--package-index) words='' ;;
    *:--audit) compopt -o default ;;
    *)
        if [[ $2 == -* ]]; then words=$flags; else words=$children; fi
        [[ -n $words ]] || compopt -o default
        ;;
    esac
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$2")
    [[ ${COMPREPLY[0]-} != *= ]] || compopt -o nospace
}
complete -F _fumehood fumehood
