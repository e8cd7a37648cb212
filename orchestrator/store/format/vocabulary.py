"""What most runs have in common, which zlib is given as its preset dictionary. It nearly halves a small run.

It is part of the stored format: a run can only be read with the very bytes that it was packed with. The commonest text
comes last, where it is cheapest to refer to, and `|` stands for what is between two fields.
"""

_DEFINITIONS = (
    r'["twinit",{"_name":"","_taskDefs":[{"_sequenceno":1,"_type":"SCRIPT_EXECUTION","_name":"","_inputParams":{'
    r'"_scriptName":"}},{"_sequenceno":2,"_type":"FORK_JOIN","_forkTasks":[[{"scriptOutput":'
    r'["parallelfork",{"name":"","nodes":[{"node_id":"","node_type":"ParallelFork","config":{},"connections":{'
    r'"success":["]}},{"node_id":"join","node_type":"ParallelJoin","{{ $json.{"_fork":{"branchCount":'
    r',"completedBranches":,"failedBranches":0,"totalDurationMs":,"longestBranchMs":},"branches":{'
    r'":{"status":"completed","output":{"lane_outputs":{"lane_},"lane_success_count":,"lane_failure_count":0}'
    r'},"assigned":{}}["go_on",null]"data":{"frames":[{}],'
    r'["zigflow",{"document":{"dsl":"1.0.0","taskQueue":"","workflowType":"":{"call":"activity","with":{"taskQueue":'
    r'"arguments":[{"${ $input."1:outside":[{"value":[null],"context":[null],"data":[{'
    r'["serverless",{"document":{"dsl":"1.0.3","namespace":"","name":"","version":"1.0.0"},"do":[{'
    r'":{"fork":{"compete":false,"branches":[{"${ $workflow.input."call":"http","with":{"method":"get","endpoint":"'
    r'["conductor",{"name":"","description":"","version":1,"schemaVersion":2,"tasks":[{"name":"'
    r'","taskReferenceName":"","type":"FORK_JOIN","forkTasks":[[{"name":"join","type":"JOIN","joinOn":["'
    r'","type":"SIMPLE","inputParameters":{"${workflow.input..output.}"}},{"name":"outputParameters":{'
    r'["canvas",{"canvas":{"kind":"chain","parts":[{"kind":"task","name":"tasks."},{"kind":"group","patterns":[{'
    r'"kind":"task","name":"","immutable":true}],"repeated":[0]},"","QV2rk6f4 *'
    r'|kept:|[[{"kwargs":{}},{"members":[[0,{"args":[]}]]},{}],[]]|{"args":[],"kwargs":{"["finish",null]'
    r'|n::group|["group","GROUP","'
)
_FAILURES = (
    r'|t:0#0|Traceback (most recent call last):  File "/usr/local/lib/python3./site-packages/", line , in     raise '
    r'|c:0|{"spot":"phase":"resume","frames":[{"type":"run","place":""},{"type":"fork","opener":"{"type":"call",'
    r'"entry":["",0,0,"",false,false,null,[],null,null],"position":"","key":"","task":"IN_PROGRESS",SCHEDULED",CANCELED",TIMED_OUT",TERMINATED'
    r'|e:0.|{"message":"Error: ","detail":{"type":"Error"},"trail":["],"entry":""state":"cancelled","state":"failed",'
    r'"state":"broken","deciding_branch":"failures":["status":"FAILED","reason":"","failure_kind":"error",'
    r'"exception":{"exc_type":"","exc_module":"builtins","exc_message":["'
)
_VALUES = (
    r'{"response":{"body":{},"headers":{"Content-Type":["application/json"]},"statusCode":200,"reasonPhrase":"OK"}}'
    r'"uri":"https://"method":"POST""result":"amount":"currency":"customer_id":"email":"user_id":"items":[{"id":'
    r'"correlation_id":"|v::|vs:|'
)
_RUN = (
    r'born|1|f:0.2|{"active":0,"fail_fast":true,"width":3,"state":"closed","position":"0.2","failed":0,"opened":1'
    r',"next":3,"done":3,"held_up":0}|fingerprint||first:|{"run":["",",0,1,null,false,0,false,false],"plan":"'
    r'","prefix":"0."}|format|2|h:0.2|[["{\"queue\":\"celery\"}","'
    r'"]]|i:0#0|{}|i:0#1|{}|i:0#2|{}|i:0#3|{}|i:0.2.0#0|{}|i:0.2.1#0|{}|i:0.2.2#0|{}|in:|{}'
    r'|l:0|{"born":1,"turn":7,"state":"done","count":4,"ended":1}|l:0.2.0|{"born":1'
    r',"turn":3,"state":"done","count":1,"ended":1}|l:0.2.1|{"born":1}|l:0.2.2|{"born":1'
    r'}|m:0#2|{"names":["]}|m:0.2|["cancel",null]|n::|0.2.0#0|n::|0.2.1#0|n::|0.2.2#0|n::|0#3|n::|0#0|n::fork|0#1'
    r"|n::join|0#2|o:0#0|{}|o:0#1|{}|o:0#2|{}|o:0#3|{}|o:0.2.0#0|{}|o:0.2.1#0|{}|o:0.2.2#0|{}|out:|{}"
    r'|p:|{"completed":5,"total":5}|r:0#0|["","0.1","COMPLETED",1,"celery@",""]'
    r'|r:0#1|["fork","FORK","0.2","COMPLETED",1,"","fork"]",0,0,"",true,false,null,[],null,null]'
    r'|r:0#2|["join","JOIN","0.2","COMPLETED",1,"","join","",0,0,"",true,false,["",2],[],null,null]'
    r'|r:0#3|[""]|r:0.2.0#0|["","0.2.0.4","COMPLETED",1]|r:0.2.1#0|["","0.2.1.6","COMPLETED",1]|r:0.2.2#0|["'
    r'","0.2.2.8","COMPLETED",1]|s:0.2|{"spot":{"run":["",",null,false,0,false,false],"plan":"'
    r'","prefix":"","node":2,"depth":1,"last":"0#0"}}|status|COMPLETED|steps|7|updated|1'
    r'|w:|{"name":"","version":"1","plan":"","started":1,"lane":"0","end_entry":4,"status":"COMPLETED","ended":1'
    r',"masked_keys":[]}'
)

VOCABULARY = (_DEFINITIONS + _FAILURES + _VALUES + _RUN).encode().replace(b"|", b"\xff")
