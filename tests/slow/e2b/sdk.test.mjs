// E2B's JavaScript SDK against the server that the environment names.
import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import net from 'node:net'
import { afterEach, test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'

for (const name of ['E2B_API_URL', 'E2B_SANDBOX_URL'])
  assert.equal(new URL(process.env[name]).hostname, '127.0.0.1')
assert.match(process.env.E2B_DOMAIN, /\.invalid$/)
const connect = net.Socket.prototype.connect
net.Socket.prototype.connect = function (...args) {
  if ([args[0]].flat()[0].host !== '127.0.0.1') process.exit(99)
  return connect.apply(this, args)
}

const e2b = await import('@e2b/code-interpreter')
const { Sandbox } = e2b

async function until(condition) {
  for (let tries = 0; !(await condition()); tries++) {
    assert.ok(tries < 6000, `gave up waiting for ${condition}`)
    await sleep(10)
  }
}

afterEach(async () => {
  for (const each of await Sandbox.list().nextItems()) await Sandbox.kill(each.sandboxId)
})

test('the life of a sandbox', async () => {
  const metadata = { 'a b&': 'é+=%' }
  const box = await Sandbox.create('greeter', { metadata, envs: { A: '1' }, timeoutMs: 100_000 })
  const other = await Sandbox.create()
  const info = await box.getInfo()
  assert.deepEqual([info.metadata, info.state, info.memoryMB], [metadata, 'running', 300])
  const ids = async (options) => (await Sandbox.list(options).nextItems()).map((it) => it.sandboxId)
  assert.deepEqual(await ids({ query: { metadata, state: ['paused', 'running'] } }), [box.sandboxId])
  assert.deepEqual(await ids({ limit: 1 }), [other.sandboxId])
  const again = await Sandbox.connect(box.sandboxId)
  assert.equal((await again.commands.run('echo $A $GREETING')).stdout, '1 hello\n')
  assert.ok((await box.getMetrics())[0].memUsed > 0)
  assert.equal(box.getHost(80), `80-${box.sandboxId}.${process.env.E2B_DOMAIN}`)
  await other.setTimeout(0)
  await until(async () => !(await other.isRunning()))
  assert.deepEqual([await box.isRunning(), await box.kill(), await box.kill()], [true, true, false])
  await assert.rejects(box.getInfo(), e2b.SandboxNotFoundError)
  await assert.rejects(box.commands.run('true'), e2b.SandboxNotFoundError)
  await assert.rejects(box.files.exists('a'), /was not found/)
  await assert.rejects(Sandbox.create({ apiKey: `e2b_${'0'.repeat(40)}` }), e2b.AuthenticationError)
})

test('what is not offered says so', async () => {
  const box = await Sandbox.create()
  await assert.rejects(box.commands.run('id', { user: 'root' }), /does not offer/)
  await assert.rejects(box.updateNetwork({ denyOut: [e2b.ALL_TRAFFIC] }), /does not offer/)
  await assert.rejects(box.getMcpToken(), /does not offer/)
  await assert.rejects(e2b.Volume.create('data'), /does not offer/)
  await assert.rejects(Sandbox.create('nonesuch'), /no template/)
  assert.match(box.getMcpUrl(), /\.invalid\/mcp$/)
})

test('pauses, forks and snapshots', async () => {
  const box = await Sandbox.create()
  await box.runCode('x = 42')
  assert.deepEqual([await box.pause(), await box.betaPause()], [true, false])
  await box.connect()
  const [fork] = await box.fork()
  const { snapshotId } = await box.createSnapshot()
  assert.equal((await box.listSnapshots().nextItems())[0].snapshotId, snapshotId)
  for (const each of [box, fork, await Sandbox.create(snapshotId)])
    assert.equal((await each.runCode('x')).text, '42')
  assert.equal(await Sandbox.deleteSnapshot(snapshotId), true)
  assert.equal(await Sandbox.deleteSnapshot(snapshotId), false)
})

test('commands', async () => {
  const { commands } = await Sandbox.create()
  await assert.rejects(commands.run('echo é >&2; exit 3'), { exitCode: 3, stderr: 'é\n' })
  await assert.rejects(commands.run('sleep 50', { timeoutMs: 300 }), e2b.TimeoutError)
  await until(async () => (await commands.list()).length === 0)
  const first = await commands.run('cat', { background: true, stdin: true })
  assert.equal((await commands.list())[0].pid, first.pid)
  await first.disconnect()
  const again = await commands.connect(first.pid)
  await commands.sendStdin(first.pid, 'hello')
  await commands.closeStdin(first.pid)
  assert.equal((await again.wait()).stdout, 'hello')
  const sleeper = await commands.run('sleep 50', { background: true })
  assert.equal(await commands.kill(sleeper.pid), true)
  await assert.rejects(sleeper.wait(), e2b.CommandExitError)
  assert.equal(await commands.kill(sleeper.pid), false)
  await assert.rejects(commands.connect(sleeper.pid), e2b.NotFoundError)
  await assert.rejects(commands.sendStdin(sleeper.pid, 'x'), e2b.NotFoundError)
})

test('terminals', async () => {
  const { pty } = await Sandbox.create()
  let shown = ''
  const first = await pty.create({ cols: 80, rows: 24, onData() {} })
  await first.disconnect()
  await pty.connect(first.pid, { onData: (data) => void (shown += Buffer.from(data)) })
  await pty.resize(first.pid, { cols: 100, rows: 30 })
  await pty.sendInput(first.pid, Buffer.from('stty size\n'))
  await until(() => shown.includes('30 100'))
  assert.equal(await pty.kill(first.pid), true)
  await until(async () => !(await pty.kill(first.pid)))
  await assert.rejects(pty.resize(first.pid, { cols: 1, rows: 1 }), e2b.NotFoundError)
})

test('files', async () => {
  const box = await Sandbox.create()
  const { files } = box
  const events = []
  const watch = await files.watchDir('', (event) => void events.push(event), { recursive: true })
  assert.deepEqual([await files.makeDir('d'), await files.makeDir('d')], [true, false])
  const bytes = Uint8Array.from({ length: 1e6 }, (_, at) => at % 251)
  for (const how of [{}, { useOctetStream: true }, { gzip: true }]) {
    await files.write('d/data', new Blob([bytes]).stream(), how)
    assert.equal(Buffer.compare(await files.read('d/data', { format: 'bytes' }), bytes), 0)
  }
  await files.writeFiles([{ path: 'd/é "1"', data: 'one' }, { path: '/tmp/two', data: 'two' }])
  assert.deepEqual((await files.list('d')).map((it) => it.name), ['data', 'é "1"'])
  assert.equal((await files.rename('d/data', 'moved')).size, 1e6)
  assert.equal((await files.getInfo('d')).type, 'dir')
  await files.remove('moved')
  assert.deepEqual([await files.exists('moved'), await files.read('/tmp/two')], [false, 'two'])
  await until(() => events.some((it) => it.type === 'remove' && it.name === 'moved'))
  await watch.stop()
  for (const call of [files.read, files.list, files.getInfo])
    await assert.rejects(call.call(files, 'missing'), e2b.FileNotFoundError)
  await assert.rejects(files.watchDir('missing', () => {}), e2b.FileNotFoundError)
  await assert.rejects(files.write('/usr/x', ''), e2b.InvalidArgumentError)

  const body = new FormData()
  body.append('file', new Blob(['signed']))
  assert.ok((await fetch(await box.uploadUrl('s +1'), { method: 'POST', body })).ok)
  const url = await box.downloadUrl('s +1', { useSignatureExpiration: 100 })
  assert.equal(await (await fetch(url)).text(), 'signed')
})

test('the interpreter', async () => {
  const box = await Sandbox.create()
  const done = await box.runCode('x = 1; print("é"); display("shown"); x + 1')
  assert.deepEqual([done.logs.stdout.join(''), done.text, done.results.length], ['é\n', '2', 2])
  const context = await box.createCodeContext({ cwd: '/tmp' })
  assert.equal((await box.runCode('x', { context })).error.name, 'NameError')
  await box.restartCodeContext(context)
  await box.removeCodeContext(context)
  assert.equal((await box.listCodeContexts()).length, 1)
  await assert.rejects(box.runCode('1', { context }), e2b.NotFoundError)
  await assert.rejects(box.runCode('import time; time.sleep(25)', { timeoutMs: 300 }), e2b.TimeoutError)
  assert.equal((await box.runCode('x')).text, '1')
})

test('every public method was called', async () => {
  const source = readFileSync(new URL(import.meta.url), 'utf8')
  const types = ['e2b', '@e2b/code-interpreter']
    .map((name) => readFileSync(new URL(`node_modules/${name}/dist/index.d.ts`, import.meta.url)))
    .join('')
  const owners = { Sandbox: '(box|other|Sandbox)', Commands: 'commands', Pty: 'pty', Filesystem: 'files' }
  for (const [kind, owner] of Object.entries(owners)) {
    const bodies = types.match(new RegExp(`declare class ${kind} [^]*?\\n}`, 'g')).join('')
    const names = [...bodies.matchAll(/^ {2,4}(?:static )?(?!constructor)(\w+)[(<]/gm)].map((it) => it[1])
    assert.ok(names.length >= 5, kind)
    assert.deepEqual(names.filter((name) => !new RegExp(`${owner}\\.${name}\\(`).test(source)), [])
  }
})
