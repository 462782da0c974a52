// The manual's search runs in a Worker, which a page that was opened from a file may not start. There a hidden
// frame runs the same script.

if (location.protocol === "file:") {
  window.Worker = class extends EventTarget {
    #started;

    constructor(url) {
      super();
      const frame = Object.assign(document.createElement("iframe"), { hidden: true, srcdoc: "<!doctype html>" });
      this.#started = new Promise((resolve) => {
        frame.onload = () => {
          const inside = frame.contentWindow;
          inside.postMessage = (data) => this.dispatchEvent(new MessageEvent("message", { data }));
          const script = Object.assign(inside.document.createElement("script"), { src: url });
          script.onload = () => resolve(inside);
          inside.document.head.append(script);
        };
      });
      document.body.append(frame);
    }

    async postMessage(data) {
      (await this.#started).dispatchEvent(new MessageEvent("message", { data }));
    }
  };
}
