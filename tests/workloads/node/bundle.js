function a(){for(let x=0;;)x=x+1&255}
require("fs").writeSync(1,"\n");a();
//# sourceMappingURL=bundle.js.map
