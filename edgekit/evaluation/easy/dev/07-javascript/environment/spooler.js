export class Spooler {
  constructor(jobs = []) {
    this.jobs = [...jobs];
  }

  add(job) {
    this.jobs.push(job);
  }

  next() {
    if (this.jobs.length === 0) {
      return null;
    }
    return this.jobs.pop();
  }
}
