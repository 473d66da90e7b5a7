// A request that cannot be carried out. `reason` is one of Postil's; the message is for the user.
export class Refusal extends Error {
  constructor(reason, message) {
    super(message)
    this.reason = reason
  }
}
