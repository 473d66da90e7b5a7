// For a callback that nobody of ours awaits. DSH exits on an uncaught exception, and its services
// throw from the moment that it begins to close, which may be before we are told.
export const contained =
  (callback) =>
  (...args) => {
    try {
      callback(...args)
    } catch {
      // The daemon reads the log, so it learns what happened without us.
    }
  }
