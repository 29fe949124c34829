rlx_test(support_test SOURCES SupportTest.cpp LINK rlx_json)
