// JSON-RPC, one message per line, for this user only. Each connection is about one session.
//
// A file that only the user can read says where to connect, and holds two random strings: the
// `secret` that a client must begin with, and the `proof` that it gets back. The proof matters
// after a crash, when somebody else may have taken over the port.

import { randomBytes, timingSafeEqual } from 'node:crypto'
import { once } from 'node:events'
import { chmodSync, mkdirSync, mkdtempSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'

import { contained } from './contained.mjs'
import { Refusal } from './refusal.mjs'

const MAX_SOCKET_PATH = 100
const MAX_HELLO_BYTES = 8 * 1024
const MAX_MESSAGE_BYTES = 256 * 1024 * 1024

const random = (bytes) => randomBytes(bytes).toString('hex')
const fits = (path) => Buffer.byteLength(path) <= MAX_SOCKET_PATH

export function listen(folder, methods, greet) {
  const name = `${process.pid}-${random(4)}`
  const address = { pid: process.pid, secret: random(24), proof: random(24) }
  const file = join(folder, `${name}.json`)
  const litter = [file]
  const peers = new Set()
  const server = createServer((socket) => {
    const peer = new Peer(socket, address, methods, greet)
    peers.add(peer)
    socket.on('close', () => peers.delete(peer))
  })
  // The bridge must never be the reason that DSH stays alive.
  server.unref()
  // Such as a connection that could not be accepted. Without a listener it would end DSH.
  server.on('error', () => {})

  async function start() {
    mkdirSync(folder, { recursive: true, mode: 0o700 })
    chmodSync(folder, 0o700)
    if (process.platform === 'win32' || process.env.POSTIL_TRANSPORT === 'tcp') {
      await once(server.listen(0, '127.0.0.1'), 'listening')
      address.port = server.address().port
    } else {
      address.socket = join(folder, `${name}.sock`)
      if (!fits(address.socket)) {
        const base = fits(join(tmpdir(), 'postil-XXXXXX', 'dsh.sock')) ? tmpdir() : '/tmp'
        address.folder = mkdtempSync(join(base, 'postil-'))
        address.socket = join(address.folder, 'dsh.sock')
      }
      litter.push(address.folder ?? address.socket)
      await once(server.listen(address.socket), 'listening')
      chmodSync(address.socket, 0o600)
    }
    writeFileSync(`${file}.new`, JSON.stringify(address), { mode: 0o600 })
    renameSync(`${file}.new`, file)
  }

  const ready = start()
  const greeted = () => [...peers].filter((peer) => peer.sessionId !== undefined)
  return {
    ready,
    announce(status) {
      for (const peer of greeted()) peer.send({ method: 'status', params: status(peer.sessionId) })
    },
    // Undefined if nobody is there to answer.
    ask: async (method, params) => greeted()[0]?.ask(method, params),
    async close() {
      await ready.catch(() => {})
      server.close()
      for (const path of litter) rmSync(path, { force: true, recursive: true })
      for (const peer of peers) peer.socket.destroy()
    },
  }
}

class Peer {
  #asked = new Map()
  #nextId = 1
  #pieces = []
  #size = 0

  constructor(socket, address, methods, greet) {
    Object.assign(this, { socket, address, methods, greet })
    socket.unref()
    socket.on('data', contained((data) => this.#read(data)))
    socket.on('error', () => socket.destroy())
    socket.on('close', () => this.#asked.forEach((resolve) => resolve(undefined)))
  }

  send(message) {
    const line = JSON.stringify({ jsonrpc: '2.0', ...message })
    if (this.socket.writable) this.socket.write(`${line}\n`)
  }

  ask(method, params) {
    const id = this.#nextId++
    this.send({ id, method, params })
    return new Promise((resolve) => this.#asked.set(id, resolve))
  }

  #read(data) {
    while (data.length > 0 && !this.socket.destroyed) {
      const newline = data.indexOf('\n')
      const piece = newline < 0 ? data : data.subarray(0, newline)
      this.#pieces.push(piece)
      this.#size += piece.length
      const limit = this.sessionId === undefined ? MAX_HELLO_BYTES : MAX_MESSAGE_BYTES
      if (this.#size > limit) return void this.socket.destroy()
      if (newline < 0) return
      const line = Buffer.concat(this.#pieces.splice(0)).toString()
      this.#size = 0
      data = data.subarray(newline + 1)
      // DSH exits on an unhandled rejection.
      this.#receive(line).catch(() => this.socket.destroy())
    }
  }

  async #receive(line) {
    const { id, method, params, result } = JSON.parse(line)
    if (this.sessionId === undefined) return this.#hello(id, method, params)
    if (method === undefined) {
      this.#asked.get(id)?.(result)
      return void this.#asked.delete(id)
    }
    try {
      if (!Object.hasOwn(this.methods, method)) throw new Error('the bridge has no such method')
      this.send({ id, result: (await this.methods[method](this.sessionId, params)) ?? null })
    } catch (error) {
      const data = error instanceof Refusal ? { reason: error.reason } : undefined
      this.send({ id, error: { code: -32603, message: String(error?.message ?? error), data } })
    }
  }

  // Every version of the bridge must keep this exchange, by which an old one is recognised.
  #hello(id, method, params) {
    const [given, secret] = [params?.secret, this.address.secret].map((s) => Buffer.from(`${s}`))
    const known = given.length === secret.length && timingSafeEqual(given, secret)
    if (method !== 'hello' || !known || typeof params.sessionId !== 'string') {
      return void this.socket.destroy()
    }
    this.sessionId = params.sessionId
    this.send({ id, result: { proof: this.address.proof, ...this.greet(this.sessionId) } })
  }
}
