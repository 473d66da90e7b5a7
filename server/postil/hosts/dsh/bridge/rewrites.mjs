// Changes what the model sees, by the only means that leave a log which DSH can resume.
//
// To answer again, empty system nodes take the place of the old turns. DSH allows those only
// inside an open step, so the plan travels in the source of the new prompt and is carried out in
// the step that claims it, just before the prompt is recorded. If it cannot be, that step fails.

import { isDeepStrictEqual } from 'node:util'

import { contained } from './contained.mjs'
import { prompt, wake } from './queue.mjs'
import { Refusal } from './refusal.mjs'

const FORMAT_VERSION = 4
const EDIT_LABEL = '[Your earlier reply, as edited by the user]\n'
const EDIT_END = '\n[End of the edited reply]\n'

const running = () =>
  new Refusal('RUNNING', 'DSH is busy with this session. Wait or stop it, then try again.')
const stale = () =>
  new Refusal('STALE', 'The conversation changed meanwhile. Look at it again, then try again.')

export class Rewrites {
  // By agent: the rewrite that a caller waits for, and the plan that its open turn has claimed.
  #awaited = new Map()
  #claimed = new Map()

  constructor(ctx, queue) {
    this.ctx = ctx
    this.queue = queue
    ctx.on('agent/inbox/claimed', ({ agent, message }) => {
      if (message.source?.postil?.shadow) this.#claimed.set(agent, message.source.postil)
    })
    ctx.on('agent/request', (step, next) => this.#beforeRequest(step, next), { prepend: true })
    const observe = (session, event) => this.#observe(ctx.agents.get(session.id), event)
    ctx.on('session/event', contained(observe))
  }

  async rewrite(agent, { operationId, messageId, text, delivery, repeats, shadow }) {
    await this.#format(agent)
    const message = delivery
      ? await this.queue.messageFor(agent, delivery)
      : prompt(messageId, text)
    message.source.postil = { operationId, shadow, ...(repeats ? { repeats } : {}) }
    let awaited = this.#awaited.get(agent)
    if (awaited?.operationId !== operationId && !isDone(agent.session, operationId)) {
      if (awaited || agent.status !== 'idle') throw running()
      if (this.queue.stateOf(agent, message.id) !== 'absent') {
        throw new Refusal('CONFLICT', 'DSH already has this batch.')
      }
      checkPlan(agent.session, shadow)
      awaited = this.#begin(agent, operationId, message)
    }
    const failure = awaited?.operationId === operationId ? await awaited.promise : undefined
    await this.ctx.sessions.flush(agent.session)
    if (failure) throw failure
  }

  // The prompt goes ahead of a parked queue and is claimed at once. It never waits in the log,
  // where a DSH without the bridge could find it after a crash and ask it as it is.
  #begin(agent, operationId, message) {
    if (agent.phase?.kind !== 'idle') throw running()
    const awaited = { operationId, messageId: message.id, ...Promise.withResolvers() }
    agent.inbox.prepend('next-turn', message)
    try {
      wake(agent)
    } finally {
      agent.inbox.remove(message.id)
    }
    if (!this.#claimed.has(agent)) throw running()
    this.#awaited.set(agent, awaited)
    return awaited
  }

  async #beforeRequest({ agent, turn, step, signal }, next) {
    const config = await next()
    const plan = this.#claimed.get(agent)
    if (!plan) return config
    try {
      const format = await this.#format(agent)
      signal.throwIfAborted()
      checkPlan(agent.session, plan.shadow)
      checkPairs(agent.session, plan.shadow.runs.flat())
      const source = { kind: 'system-prompt', postil: { operationId: plan.operationId } }
      const carriers = plan.shadow.runs.map((seqs) => {
        const id = `postil-shadow:${plan.operationId}:${seqs[0]}`
        const message = { id, role: 'system', content: [], source }
        return { type: 'system/message', data: { turn, step, message }, ...replacing(seqs) }
      })
      this.#append(format, agent.session, carriers)
      this.#claimed.delete(agent)
    } catch (error) {
      if (error instanceof Refusal) this.#awaited.get(agent)?.resolve(error)
      throw error
    }
    return config
  }

  #observe(agent, { type, data }) {
    const awaited = this.#awaited.get(agent)
    if (type === 'turn/end') {
      this.#claimed.delete(agent)
      const cause = data.reason?.error?.message ?? data.reason?.kind
      awaited?.resolve(
        new Refusal('UNAVAILABLE', `DSH's turn ended before the prompt was asked (${cause}).`),
      )
    } else if (type === 'user/message' && data.id === awaited?.messageId) {
      awaited.resolve(undefined)
    } else return
    this.#awaited.delete(agent)
  }

  async editReply(agent, { operationId, messageId, seq, lastSeq, text, expiresAt }) {
    const format = await this.#format(agent)
    const { session } = agent
    if (!isDone(session, operationId)) {
      if (agent.phase?.kind !== 'idle') throw running()
      checkExpiry(expiresAt)
      const { nodes } = session.surface
      if (nodes.at(-1) !== lastSeq || !nodes.includes(seq)) throw stale()
      if (!text.trim()) throw new Refusal('EMPTY', 'The reply is empty.')
      const { kind, provider, model } = messageOf(session.eventAt(seq)).source
      if (kind !== 'model') throw new Refusal('INVALID', 'Only a reply can be edited.')
      // No assistant message may replace anything, and a user message is merged with its
      // neighbours on the way to the model. So it says what it is, and where it ends.
      const data = {
        id: messageId,
        role: 'user',
        content: [EDIT_LABEL, text, EDIT_END].map((part) => ({ type: 'text', text: part })),
        source: { kind, provider, model, postil: { operationId } },
      }
      checkPairs(session, [seq])
      // DSH takes the old reply off its count of the context by this record. It allows none before
      // a system node, which is why answering again writes none.
      const priced = this.ctx.get('tokenMeter')?.measure(session).nodes.find((it) => it.seq === seq)
      const audit = {
        shadowedRange: { start: seq, end: seq },
        shadowedSeqs: [seq],
        shadowedTokenCount: priced?.heuristicTokens ?? priced?.tokens ?? 0,
      }
      this.#append(format, session, [
        { type: 'compaction/prune', data: audit },
        { type: 'user/message', data, ...replacing([seq]), sourceEventSeqs: [session.seq, seq] },
      ])
    }
    await this.ctx.sessions.flush(session)
  }

  // Without our hook, a claimed prompt would be asked with the old answer still there.
  async abandon() {
    for (const agent of new Set([...this.#claimed.keys(), ...this.#awaited.keys()])) {
      agent.cancel({ kind: 'hook', reason: "Postil's bridge was unloaded" }, { keepInbox: true })
      await this.ctx.sessions.flush(agent.session).catch(() => {})
    }
  }

  // `append` accepts events that make a log unreadable. These go through the checks that a resume
  // would make, and only then are all appended, with nothing awaited in between.
  #append(format, session, unnumbered) {
    const events = unnumbered.map((event, index) => {
      return { ...event, seq: session.seq + index, time: Date.now() }
    })
    try {
      format.validate(session, events)
    } catch (error) {
      throw new Refusal('UNAVAILABLE', `DSH could not resume after this change: ${error.message}.`)
    }
    for (const { type, data, surfaceOp, sourceEventSeqs } of events) {
      session.append(type, data, { surfaceOp, sourceEventSeqs })
    }
  }

  async #format(agent) {
    const load = (name) => this.ctx.get('loader').import(`@deepseek-ai/dsh-${name}`)
    const core = await load('session')
    const version = [core.SESSION_FORMAT_VERSION, agent.session.header.version].find(
      (found) => found !== FORMAT_VERSION,
    )
    if (version !== undefined || !core.SESSION_FORMAT_VERSION) {
      throw new Refusal(
        'UNAVAILABLE',
        `Postil cannot rewrite a session in format version ${version}. Upgrade Postil.`,
      )
    }
    const disk = await load('session-format-v3-to-v4')
    return {
      validate: (session, added) => {
        for (const event of added) {
          const adopted = core.adoptSessionEvent(structuredClone(event))
          disk.releasedV4SessionFormatCodec.encodeEvent(adopted)
        }
        const events = [...session.snapshotEvents(), ...added]
        const header = { delegationDepth: 0, ...session.header }
        const artifact = { header, inheritedEventCount: session.inheritedEventCount, events }
        disk.restoreReleasedV4Artifact(artifact, core.KNOWN_SESSION_EVENT_TYPES)
        core.foldSurface(events, this.ctx.sessions.messageProjections)
        // A projection that throws on an event, such as the token meter's, fails every later turn.
        const projections = this.ctx.get('sessionProjections')
        const now = projections.checkpoint(session)
        projections.restore(now, added, session.seq, session.header, session.inheritedEventCount)
      },
    }
  }
}

const replacing = (seqs) => ({
  surfaceOp: { op: 'replace', startSeq: seqs[0], endSeq: seqs.at(-1) },
  sourceEventSeqs: seqs,
})

const messageOf = (event) => (event.type === 'user/message' ? event.data : event.data.message)

const isDone = (session, operationId) =>
  session
    .snapshotEvents()
    .filter(({ type }) => type === 'user/message')
    .some(({ data }) => data.source.postil?.operationId === operationId)

// By then Postil has stopped waiting, and has told the user that nothing was changed.
function checkExpiry(expiresAt) {
  if (!(Date.now() < expiresAt)) {
    throw new Refusal('STALE', 'DSH took too long to begin, so nothing was changed. Try again.')
  }
}

// Run when the plan arrives and again in the step, before which DSH may have compacted.
function checkPlan(session, { tail, runs, expiresAt }) {
  checkExpiry(expiresAt)
  const planned = new Set(tail)
  if (!runs.length || !runs.every((run) => run.length && run.every((seq) => planned.has(seq)))) {
    throw new Refusal('INVALID', 'The plan names records outside its own range.')
  }
  if (!isDeepStrictEqual(session.surface.nodes.slice(-tail.length), tail)) throw stale()
}

// DSH accepts a call without its result, after which no request reaches the model.
function checkPairs(session, seqs) {
  const unpaired = new Set()
  for (const seq of seqs) {
    const message = messageOf(session.eventAt(seq))
    const calls = message.content.filter((block) => block.type === 'tool-call')
    for (const id of message.toolCallId ? [message.toolCallId] : calls.map((call) => call.id)) {
      if (!unpaired.delete(id)) unpaired.add(id)
    }
  }
  if (unpaired.size > 0) {
    throw new Refusal('INVALID', 'That would part a tool call from its result.')
  }
}
